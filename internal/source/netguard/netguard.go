// Package netguard limits where triggers can make the process connect.
package netguard

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

// DialTimeout ends a dial. net.Dialer gives each address of a name at least two seconds of it, so a
// caller with a shorter deadline never gets past a first address that hangs.
const DialTimeout = 6 * time.Second

// Options configures a Guard. The zero value allows everything but link-local addresses.
type Options struct {
	// Allow lists addresses, CIDR ranges, host names and *.suffix patterns.
	Allow []string
	// Lookup and Dial replace the system's resolver and dialer.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial   Dial
}

// Dial connects to host:port. It must pass each address to check just before it connects to it.
type Dial func(ctx context.Context, hostPort string, check func(netip.Addr) error) (net.Conn, error)

// Guard resolves and dials. It checks the very address that a socket is about to connect to, so a name
// that changes its answer gains nothing.
type Guard struct {
	rules  rules
	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   Dial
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
		guard.lookup = systemLookup
	}
	if guard.dial == nil {
		guard.dial = systemDial
	}
	return guard, nil
}

func systemLookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func systemDial(ctx context.Context, hostPort string, check func(netip.Addr) error) (net.Conn, error) {
	dialer := net.Dialer{
		Timeout: DialTimeout,
		ControlContext: func(_ context.Context, _, address string, _ syscall.RawConn) error {
			parsed, _ := netip.ParseAddrPort(address) // The zero address is refused.
			return check(parsed.Addr())
		},
	}
	return dialer.DialContext(ctx, "tcp", hostPort)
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
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	return g.dial(ctx, hostPort, g.checkFor(host))
}

// DialResolved connects to one address that Resolve returned for host, which lets a rule that names
// the host allow it.
func (g *Guard) DialResolved(ctx context.Context, host string, address netip.AddrPort) (net.Conn, error) {
	return g.dial(ctx, address.String(), g.checkFor(host))
}

func (g *Guard) checkFor(host string) func(netip.Addr) error {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return func(address netip.Addr) error {
		ip := address.Unmap().WithZone("")
		if alwaysRefused(ip) {
			return &RefusedError{fmt.Sprintf("%s is a link-local, metadata or unspecified address, "+
				"which is always refused", ip)}
		}
		if !g.rules.allow(host, ip) {
			return &RefusedError{fmt.Sprintf("%s is not allowed: add its address or name to --allow-hosts", ip)}
		}
		return nil
	}
}
