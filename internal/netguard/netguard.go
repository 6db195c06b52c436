// Package netguard limits where triggers can make the process connect.
package netguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Options configures a Guard. The zero value allows everything but link-local addresses.
type Options struct {
	// Allow lists addresses, CIDR ranges, host names and *.suffix patterns.
	Allow []string
	// Lookup and Dial replace the system's resolver and dialer.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// Guard resolves and dials. It dials the very address that it checked, so a name that changes its
// answer between the two gains nothing.
type Guard struct {
	rules  rules
	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// RefusedError reports a destination that the guard does not allow.
type RefusedError struct{ reason string }

func (e *RefusedError) Error() string { return e.reason }

// New returns a guard, or an error that names a malformed entry of Allow.
func New(options Options) (*Guard, error) {
	parsed, err := parseRules(options.Allow)
	if err != nil {
		return nil, err
	}
	guard := &Guard{rules: parsed, lookup: options.Lookup, dial: options.Dial}
	if guard.lookup == nil {
		guard.lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if guard.dial == nil {
		guard.dial = (&net.Dialer{KeepAlive: 15 * time.Second}).DialContext
	}
	return guard, nil
}

// Resolve returns every address of a host, sorted. It does not check them; dialling does.
func (g *Guard) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	found, err := g.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	addresses := make([]netip.Addr, len(found))
	for i, address := range found {
		addresses[i] = address.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), nil
}

// DialContext connects to the first allowed address of host:port that answers.
func (g *Guard) DialContext(ctx context.Context, _, hostPort string) (net.Conn, error) {
	host, service, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	addresses, err := g.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	var failure error
	for _, address := range addresses {
		conn, err := g.DialResolved(ctx, host, netip.AddrPortFrom(address, uint16(port))) //nolint:gosec // LookupPort bounds it.
		if err == nil {
			return conn, nil
		}
		// Why an allowed address failed says more than that another was refused.
		if _, refused := errors.AsType[*RefusedError](failure); failure == nil || refused {
			failure = err
		}
	}
	if failure == nil {
		failure = fmt.Errorf("%s has no address", host)
	}
	return nil, failure
}

// DialResolved connects to one address that Resolve returned for host, which lets a rule that names
// the host allow it.
func (g *Guard) DialResolved(ctx context.Context, host string, address netip.AddrPort) (net.Conn, error) {
	ip := address.Addr().Unmap().WithZone("")
	if alwaysRefused(ip) {
		return nil, &RefusedError{fmt.Sprintf("%s is a link-local, metadata or unspecified address, which is always refused", ip)}
	}
	if !g.rules.allow(strings.ToLower(strings.TrimSuffix(host, ".")), ip) {
		return nil, &RefusedError{fmt.Sprintf("%s is not allowed: add its address or name to --allow-hosts", ip)}
	}
	return g.dial(ctx, "tcp", netip.AddrPortFrom(ip, address.Port()).String())
}
