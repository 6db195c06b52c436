package server_test

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/server"
)

// rotate writes a certificate from a new authority, followed by the authority's own so that the file
// also serves as the client CA. It returns a client configuration that shows and trusts them.
func rotate(t *testing.T, options server.Options) *tls.Config {
	t.Helper()
	authority := testkit.NewAuthority()
	issued := authority.Issue("127.0.0.1")
	if err := errors.Join(
		os.WriteFile(options.TLSCert, []byte(issued.CertPEM+authority.CertPEM), 0o600),
		os.WriteFile(options.TLSKey, []byte(issued.KeyPEM), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return &tls.Config{RootCAs: authority.Pool(), Certificates: []tls.Certificate{issued.Pair()}}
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
