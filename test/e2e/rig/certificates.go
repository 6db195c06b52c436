//go:build e2e

package rig

import (
	"os"
	"path/filepath"

	"github.com/inferscale/inferscale/internal/testkit"
)

// Certificates is a new CA and one certificate from it, good for a loopback server and for a client.
// It has the keys of a TLS Secret: ca.crt, tls.crt and tls.key.
type Certificates map[string]string

// NewCertificates names the certificate's subject.
func NewCertificates(subject string) (Certificates, error) {
	authority := testkit.NewAuthority()
	issued := authority.Issue(subject, "localhost", "127.0.0.1")
	return Certificates{"ca.crt": authority.CertPEM, "tls.crt": issued.CertPEM, "tls.key": issued.KeyPEM}, nil
}

func writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
