package redis

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
)

const (
	// maxConnections is per node, subscriptions aside.
	maxConnections = 4
	// Dropping idle connections first keeps a server's own timeout from looking like a restart.
	idleTime = 20 * time.Second
	// bufferBytes is a quarter of go-redis's default, since triggers may name thousands of servers.
	bufferBytes = 8 << 10
)

func (s *server) newClient() goredis.UniversalClient {
	options := s.options()
	if s.endpoint.cluster {
		return newClusterClient(options.Cluster(), s.log)
	}
	if s.endpoint.sentinelMaster != "" {
		options.Dialer = (&sentinels{server: s}).dialMaster
		options.ConnMaxLifetime = masterLifetime
	}
	return goredis.NewClient(options.Simple())
}

func (s *server) options() *goredis.UniversalOptions {
	return &goredis.UniversalOptions{
		Addrs: strings.Split(s.endpoint.addresses, ","), DB: s.endpoint.database,
		Username: string(s.endpoint.username), Password: string(s.endpoint.password),
		Dialer: s.dial, Protocol: 2, DisableIdentity: true, ContextTimeoutEnabled: true,
		// A dial outlasts the read that began it, and serves a later one. It may be a sentinel's and a master's.
		DialTimeout: 2 * netguard.DialTimeout,
		ReadTimeout: source.ReadTimeout, WriteTimeout: source.ReadTimeout,
		PoolSize: maxConnections, ConnMaxIdleTime: idleTime, ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
		// After a restart every pooled connection is dead, and each costs one try to find out.
		MaxRetries: maxConnections, MinRetryBackoff: -1, MaxRetryBackoff: -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// dial also serves the addresses that sentinels and cluster nodes name, so the guard checks those too.
func (s *server) dial(ctx context.Context, _, address string) (net.Conn, error) {
	defer s.dials.Add(1)
	return s.open(ctx, address, &s.breaks), nil
}

// open adds to breaks if the connection fails, now or later.
func (s *server) open(ctx context.Context, address string, breaks *atomic.Uint64) net.Conn {
	ctx, cancel := context.WithTimeout(ctx, netguard.DialTimeout)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	conn, err := s.connect(ctx, address)
	if err != nil {
		breaks.Add(1)
		return newFailedConn(err)
	}
	return &checkedConn{Conn: conn, breaks: breaks}
}

func (s *server) connect(ctx context.Context, address string) (net.Conn, error) {
	if s.tls == nil {
		return s.network.DialContext(ctx, "tcp", address)
	}
	names := s.certificateNames(address)
	conn, err := s.connectTLS(ctx, address, names[0])
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		// crypto/tls verifies one name, so another takes a new handshake.
		for _, name := range names[1:] {
			if mismatch.Certificate.VerifyHostname(name) == nil {
				return s.connectTLS(ctx, address, name)
			}
		}
	}
	return conn, err
}

// certificateNames returns the names of which the certificate at an address must list one, the likeliest
// first. Sentinels and cluster nodes usually announce IPs, under a certificate for the name in the URL.
func (s *server) certificateNames(address string) []string {
	if s.tls.ServerName != "" {
		return []string{s.tls.ServerName}
	}
	var inURL []string
	for seed := range strings.SplitSeq(s.endpoint.addresses, ",") {
		inURL = append(inURL, withoutPort(seed))
	}
	host := withoutPort(address)
	if slices.Contains(inURL, host) {
		return []string{host}
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return append(inURL, host)
	}
	return append([]string{host}, inURL...)
}

func withoutPort(address string) string {
	host, _, _ := net.SplitHostPort(address) // A malformed address fails when it is dialled.
	return host
}

func (s *server) connectTLS(ctx context.Context, address, serverName string) (net.Conn, error) {
	conn, err := s.network.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	config := s.tls.Clone()
	config.ServerName = serverName
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // The handshake's error says more.
		return nil, err
	}
	return secured, nil
}
