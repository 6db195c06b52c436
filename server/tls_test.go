package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/server"
)

// rotate writes a new self-signed certificate, which serves as server, client and CA, and returns a
// client configuration that shows and trusts it.
func rotate(t *testing.T, options server.Options) *tls.Config {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	if err := errors.Join(certErr, keyErr, os.WriteFile(options.TLSCert, certPEM, 0o600),
		os.WriteFile(options.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
}

func connects(t *testing.T, s *servertest.Server, config *tls.Config) bool {
	t.Helper()
	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = externalscaler.NewExternalScalerClient(conn).GetMetricSpec(t.Context(), servertest.Ref("any"))
	return err == nil
}

func certificatePaths(t *testing.T) server.Options {
	t.Helper()
	folder := t.TempDir()
	return server.Options{TLSCert: filepath.Join(folder, "tls.crt"), TLSKey: filepath.Join(folder, "tls.key")}
}

func TestTLSRefusesPlaintext(t *testing.T) {
	options := certificatePaths(t)
	client := rotate(t, options)
	s := servertest.Start(t, options)
	if !connects(t, s, &tls.Config{RootCAs: client.RootCAs}) {
		t.Error("a TLS client was refused")
	}
	if _, err := s.Scaler.GetMetricSpec(t.Context(), servertest.Ref("any")); err == nil {
		t.Error("a plaintext client was served")
	}
}

func TestMutualTLSFollowsRotation(t *testing.T) {
	options := certificatePaths(t)
	options.TLSClientCA = options.TLSCert
	old := rotate(t, options)
	s := servertest.Start(t, options)
	if !connects(t, s, old) || connects(t, s, &tls.Config{RootCAs: old.RootCAs}) {
		t.Fatal("want only the client with a certificate served")
	}
	current := rotate(t, options)
	if !connects(t, s, current) || connects(t, s, &tls.Config{RootCAs: current.RootCAs, Certificates: old.Certificates}) {
		t.Fatal("want only the new certificate served")
	}
	if err := os.WriteFile(options.TLSKey, []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	if !connects(t, s, current) || !strings.Contains(s.LogText(), "keeping the previous certificate") {
		t.Fatal("a broken file must leave the last good one in use, and be logged")
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, options := range map[string]server.Options{
		"--tls-cert":        {TLSClientCA: "ca.crt"},
		"--tls-cert: open":  certificatePaths(t),
		"--allow-hosts":     {AllowHosts: []string{"redis:6379"}},
		"--sample-interval": {SampleInterval: -time.Second},
		"--grpc-address":    {GRPCAddress: servertest.Start(t, server.Options{}).GRPCAddress()},
	} {
		if _, err := server.New(options); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want it to name %s", err, flag)
		}
	}
}
