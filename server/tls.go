package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

func transportCredentials(options Options, log *zap.Logger) (credentials.TransportCredentials, error) {
	if options.TLSCert == "" && options.TLSKey == "" && options.TLSClientCA == "" {
		return insecure.NewCredentials(), nil
	}
	if options.TLSCert == "" || options.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	files := &certificateFiles{cert: options.TLSCert, key: options.TLSKey, clientCA: options.TLSClientCA, log: log}
	if err := files.reload(); err != nil {
		return nil, err
	}
	return credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: files.configForClient}), nil
}

// certificateFiles rereads its files at each handshake. Handshakes are rare, and unlike a file
// watcher this cannot miss the symlink swap by which Kubernetes updates a Secret.
type certificateFiles struct {
	cert, key, clientCA string
	log                 *zap.Logger

	// mu guards the fields below.
	mu       sync.Mutex
	contents [][]byte
	config   *tls.Config
	failing  bool
}

func (c *certificateFiles) configForClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A rotation can be caught half written, so the last good files stay in use.
	err := c.reload()
	if err != nil && !c.failing {
		c.log.Warn("keeping the previous certificate", zap.Error(err))
	}
	c.failing = err != nil
	return c.config, nil
}

func (c *certificateFiles) reload() error {
	contents := make([][]byte, 3)
	files := []struct{ flag, path string }{
		{"--tls-cert", c.cert}, {"--tls-key", c.key}, {"--tls-client-ca", c.clientCA},
	}
	for i, file := range files {
		if file.path == "" {
			continue
		}
		var err error
		if contents[i], err = os.ReadFile(file.path); err != nil {
			return fmt.Errorf("%s: %w", file.flag, err)
		}
	}
	if slices.EqualFunc(contents, c.contents, bytes.Equal) {
		return nil
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key must be a PEM certificate and its key: %w", err)
	}
	// A resumed session would skip the check against a rotated client CA.
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true,
	}
	if c.clientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
			return errors.New("--tls-client-ca holds no PEM certificate")
		}
	}
	if c.config != nil {
		c.log.Info("loaded rotated certificates")
	}
	c.contents, c.config = contents, config
	return nil
}
