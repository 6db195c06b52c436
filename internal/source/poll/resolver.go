package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/trigger"
)

// lookupInterval is short beside a pod's start, and spares DNS a query for every sample.
const lookupInterval = 3 * time.Second

// Resolution is what a list of addresses stands for. Its slices must not be changed.
type Resolution struct {
	// Servers holds each server once, in order of address.
	Servers []ID
	// Missing lists the names that DNS says have no address: a headless Service without ready pods, or
	// a misspelling.
	Missing []string
	// Err means that Servers may be incomplete. A name whose lookup failed keeps the addresses that it
	// had last.
	Err error
}

// Doubt is Err, or else an error for a missing name, for a source whose servers never sleep.
func (r Resolution) Doubt() error {
	if r.Err == nil && len(r.Missing) > 0 {
		return fmt.Errorf("%s has no address: check the name, and that its Service has ready pods", r.Missing[0])
	}
	return r.Err
}

// Resolver turns one trigger's address list into servers. It is not safe for concurrent use.
type Resolver struct {
	addresses []trigger.Address
	// names has the hosts that are not IP addresses already.
	names map[string]*hostName
	// latest is nil until the first call of Resolve.
	latest *Resolution
}

type hostName struct {
	lookup    *Poll[[]netip.Addr]
	addresses []netip.Addr
	err       error
}

// NewResolver does no I/O. defaultPort goes with the addresses that have none.
func (p *Poller) NewResolver(namespace string, addresses []trigger.Address, defaultPort uint16) *Resolver {
	r := &Resolver{addresses: slices.Clone(addresses), names: make(map[string]*hostName)}
	for i, address := range addresses {
		r.addresses[i].Port = cmp.Or(address.Port, defaultPort)
		_, err := netip.ParseAddr(address.Host)
		if err != nil && r.names[address.Host] == nil {
			r.names[address.Host] = &hostName{lookup: p.openLookup(namespace, address.Host)}
		}
	}
	return r
}

func (p *Poller) openLookup(namespace, name string) *Poll[[]netip.Addr] {
	lookUp := func(ctx context.Context, _ *fair.Account) ([]netip.Addr, error) {
		found, err := p.network.Resolve(ctx, name)
		if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
			return nil, nil
		}
		return found, err
	}
	return p.lookups.Open(namespace, name, func() Fetcher[[]netip.Addr] { return Fetcher[[]netip.Addr]{Fetch: lookUp} })
}

// Resolve looks up the names whose answers are a few seconds old, and those that failed.
func (r *Resolver) Resolve(ctx context.Context, now time.Time) Resolution {
	for _, name := range r.names {
		every := lookupInterval
		if name.err != nil {
			every = 0
		}
		name.lookup.Refresh(now, every)
	}
	changed := r.latest == nil
	for _, name := range r.names {
		result := name.lookup.Wait(ctx)
		changed = changed || result.Err != nil || name.err != nil || !slices.Equal(result.Value, name.addresses)
		name.addresses, name.err = result.Value, result.Err
	}
	if changed {
		r.latest = r.collect()
	}
	return *r.latest
}

func (r *Resolver) collect() *Resolution {
	result := new(Resolution)
	seen := make(map[netip.AddrPort]bool)
	for _, address := range r.addresses {
		for _, endpoint := range endpointsOf(address, r.addressesOf(address.Host, result)) {
			if seen[endpoint.Address] {
				continue
			}
			if len(result.Servers) == trigger.MaxAddresses {
				result.Err = fmt.Errorf("the list stands for over %d addresses: name fewer servers",
					trigger.MaxAddresses)
				break
			}
			seen[endpoint.Address] = true
			result.Servers = append(result.Servers, ID{Endpoint: endpoint})
		}
	}
	slices.SortFunc(result.Servers, func(a, b ID) int { return a.Endpoint.Address.Compare(b.Endpoint.Address) })
	return result
}

// addressesOf notes in result what is wrong with the host, if anything.
func (r *Resolver) addressesOf(host string, result *Resolution) []netip.Addr {
	name := r.names[host]
	if name == nil {
		return []netip.Addr{netip.MustParseAddr(host).Unmap()}
	}
	_, overLimit := errors.AsType[*fair.LimitError](name.err)
	switch {
	case overLimit:
		result.Err = cmp.Or(result.Err, name.err)
	case name.err != nil:
		result.Err = cmp.Or(result.Err, fmt.Errorf("the DNS lookup of %s failed: check the cluster's DNS", host))
	case len(name.addresses) == 0 && !slices.Contains(result.Missing, host):
		result.Missing = append(result.Missing, host)
	}
	return name.addresses
}

// endpointsOf takes one address family, IPv4 if there is any, since a dual-stack name lists every
// server in both. found is sorted.
func endpointsOf(address trigger.Address, found []netip.Addr) (endpoints []connect.Endpoint) {
	isLocalhost := len(found) == 2 && found[0].Is4() && found[0].IsLoopback() && found[1] == netip.IPv6Loopback()
	for _, ip := range found {
		if ip.Is4() == found[0].Is4() {
			at := netip.AddrPortFrom(ip, address.Port)
			endpoints = append(endpoints, connect.Endpoint{Host: address.Host, Address: at, DialHost: isLocalhost})
		}
	}
	return endpoints
}

// Close ends the lookups.
func (r *Resolver) Close() {
	for _, name := range r.names {
		name.lookup.Close()
	}
}
