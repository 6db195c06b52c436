package testkit

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/inferscale/inferscale/internal/source/netguard"
)

// Network describes a guard for a test.
type Network struct {
	// Allow is the guard's list. Left nil, it allows this machine only.
	Allow []string
	// Lookup resolves names. Left nil, no name exists.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial connects to an address that the guard has let through. Left nil, it opens a real connection,
	// and fails the test for any address but this machine's.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

var loopback = []string{"127.0.0.0/8", "::1"}

// Loopback returns a guard on the system's resolver and dialer that can reach this machine only.
func Loopback(t testing.TB) *netguard.Guard {
	t.Helper()
	return newGuard(t, netguard.Options{Allow: loopback})
}

// Guard returns a guard that never asks the system's resolver.
func (n Network) Guard(t testing.TB) *netguard.Guard {
	t.Helper()
	if n.Allow == nil {
		n.Allow = loopback
	}
	if n.Lookup == nil {
		n.Lookup = func(_ context.Context, host string) ([]netip.Addr, error) {
			return nil, &net.DNSError{Name: host, IsNotFound: true}
		}
	}
	if n.Dial == nil {
		n.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if !netip.MustParseAddrPort(address).Addr().IsLoopback() {
				t.Errorf("the guard let %s through", address)
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	return newGuard(t, netguard.Options{Allow: n.Allow, Lookup: n.Lookup, Dial: n.dialInTurn})
}

// dialInTurn stands in for net.Dialer: it tries each address of a name, and returns the first error.
func (n Network) dialInTurn(ctx context.Context, hostPort string, check func(netip.Addr) error) (net.Conn, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	literal, err := netip.ParseAddr(host)
	addresses := []netip.Addr{literal}
	if err != nil {
		addresses, err = n.Lookup(ctx, host)
	}
	firstErr := err
	for _, address := range addresses {
		if err := check(address); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		conn, err := n.Dial(ctx, "tcp", net.JoinHostPort(address.Unmap().String(), port))
		if err == nil {
			return conn, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, cmp.Or[error](firstErr, &net.DNSError{Name: host, IsNotFound: true})
}

func newGuard(t testing.TB, options netguard.Options) *netguard.Guard {
	t.Helper()
	guard, err := netguard.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}
