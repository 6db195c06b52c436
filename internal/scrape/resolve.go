package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// resolutionLife is short beside a pod's start, and spares DNS a query for every sample.
	resolutionLife    = 3 * time.Second
	concurrentLookups = 16
	longestLookup     = 5 * time.Second
)

// Endpoint is one server. It can be a map key.
type Endpoint struct {
	// Host is the name or address that the trigger gave, which --allow-hosts may name. It is empty
	// for an address that came from elsewhere.
	Host    string
	Address netip.AddrPort
	// alternate is the IPv6 address of a server that listens on loopback.
	alternate netip.AddrPort
}

func (e Endpoint) String() string { return e.Address.String() }

func (e Endpoint) hostPort() string {
	if e.Host == "" {
		return e.Address.String()
	}
	return trigger.Address{Host: e.Host, Port: e.Address.Port()}.String()
}

// Resolution is what a list of addresses stands for. Its slices must not be changed.
type Resolution struct {
	// Endpoints holds each server once, in order of address.
	Endpoints []Endpoint
	// Missing lists the names that DNS says have no address: a headless Service without ready
	// pods, or a misspelling.
	Missing []string
	// Err means that Endpoints may be incomplete. A name whose lookup failed keeps the addresses
	// that it had last.
	Err error
}

// Resolver turns one address list into endpoints. It is not safe for concurrent use.
type Resolver struct {
	network   *netguard.Guard
	addresses []trigger.Address
	hosts     map[string]*host
	latest    Resolution
	resolved  time.Time
}

type host struct {
	addresses []netip.Addr
	failed    bool
}

// NewResolver does no I/O. defaultPort goes with the addresses that have none.
func NewResolver(network *netguard.Guard, addresses []trigger.Address, defaultPort uint16) *Resolver {
	r := &Resolver{network: network, addresses: slices.Clone(addresses), hosts: make(map[string]*host)}
	for i, address := range addresses {
		r.addresses[i].Port = cmp.Or(address.Port, defaultPort)
		r.hosts[address.Host] = new(host)
	}
	return r
}

// Resolve looks the names up, unless it did so without failure in the last few seconds.
func (r *Resolver) Resolve(ctx context.Context, now time.Time) Resolution {
	if !r.resolved.IsZero() && r.latest.Err == nil && now.Sub(r.resolved).Abs() < resolutionLife {
		return r.latest
	}
	ctx, cancel := context.WithTimeout(ctx, longestLookup)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(concurrentLookups)
	for name, h := range r.hosts {
		lookups.Go(func() error {
			h.lookUp(ctx, r.network, name)
			return nil
		})
	}
	_ = lookups.Wait() // Each host holds its own outcome.
	r.latest, r.resolved = r.collect(), now
	return r.latest
}

func (h *host) lookUp(ctx context.Context, network *netguard.Guard, name string) {
	// A panic counts as a failed lookup.
	h.failed = true
	defer func() { _ = recover() }()
	found, err := network.Resolve(ctx, name)
	if dns, ok := errors.AsType[*net.DNSError](err); err == nil || ok && dns.IsNotFound {
		h.addresses, h.failed = found, false
	}
}

func (r *Resolver) collect() Resolution {
	var result Resolution
	seen := make(map[netip.AddrPort]bool)
	for _, address := range r.addresses {
		h := r.hosts[address.Host]
		if h.failed && result.Err == nil {
			result.Err = fmt.Errorf("the DNS lookup of %s failed: check the cluster's DNS", address.Host)
		} else if !h.failed && len(h.addresses) == 0 && !slices.Contains(result.Missing, address.Host) {
			result.Missing = append(result.Missing, address.Host)
		}
		for _, endpoint := range h.endpoints(address) {
			if seen[endpoint.Address] {
				continue
			}
			if len(result.Endpoints) == trigger.MaxAddresses {
				result.Err = fmt.Errorf("the list stands for over %d addresses: name fewer servers", trigger.MaxAddresses)
				break
			}
			seen[endpoint.Address] = true
			result.Endpoints = append(result.Endpoints, endpoint)
		}
	}
	slices.SortFunc(result.Endpoints, func(a, b Endpoint) int { return a.Address.Compare(b.Address) })
	return result
}

// endpoints takes one address family, IPv4 if there is any, since a dual-stack name lists every
// server in both.
func (h *host) endpoints(address trigger.Address) []Endpoint {
	var endpoints []Endpoint
	for _, ip := range h.addresses {
		if ip.Is4() == h.addresses[0].Is4() {
			endpoints = append(endpoints, Endpoint{Host: address.Host, Address: netip.AddrPortFrom(ip, address.Port)})
		} else if ip.IsLoopback() && endpoints[0].Address.Addr().IsLoopback() {
			endpoints[0].alternate = netip.AddrPortFrom(ip, address.Port)
		}
	}
	return endpoints
}
