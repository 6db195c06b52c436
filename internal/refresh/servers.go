package refresh

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Pool holds one Value for each server and token that any trigger reads.
type Pool[T any] struct {
	Network     *netguard.Guard
	Timing      Timing
	DefaultPort uint16
	// Fetch's result is shared, so nothing may change it afterwards.
	Fetch func(context.Context, *scrape.Client) (T, error)

	shared source.Shared[serverKey, sharedServer[T]]
}

type serverKey struct {
	endpoint scrape.Endpoint
	token    trigger.Secret
}

type sharedServer[T any] struct {
	*Value[T]
	client *scrape.Client
}

func (s sharedServer[T]) Close() {
	s.Value.Close()
	s.client.Close()
}

// Open does no I/O.
func (p *Pool[T]) Open(addresses []trigger.Address, token trigger.Secret) *Servers[T] {
	return &Servers[T]{pool: p, token: token, resolver: scrape.NewResolver(p.Network, addresses, p.DefaultPort)}
}

// Servers is one trigger's view of the servers behind its addresses. It is not safe for concurrent
// use.
type Servers[T any] struct {
	pool     *Pool[T]
	token    trigger.Secret
	resolver *scrape.Resolver
	list     []*Server[T]
}

// Server is one of a trigger's servers. It stays the same object while its address is listed.
type Server[T any] struct {
	Endpoint scrape.Endpoint
	// Result keeps the last good Value beside an error.
	Result[T]
	// Answered tells such a Value from none.
	Answered bool

	shared  *Value[T]
	release func()
}

// Read refreshes each server whose result is older than every says, all at once. The error means
// that the list may lack servers.
func (s *Servers[T]) Read(ctx context.Context, now time.Time, every func(*Server[T]) time.Duration) ([]*Server[T], error) {
	resolution := s.resolver.Resolve(ctx, now)
	s.follow(resolution.Endpoints)
	for _, server := range s.list {
		server.shared.Refresh(now, every(server))
	}
	for _, server := range s.list {
		result := server.shared.Wait(ctx)
		if result.Err != nil {
			result.Value = server.Value
		}
		server.Result, server.Answered = result, server.Answered || result.Err == nil
	}
	if resolution.Err == nil && len(resolution.Missing) > 0 {
		return s.list, fmt.Errorf("%s has no address: check the name, and that its Service has ready pods", resolution.Missing[0])
	}
	return s.list, resolution.Err
}

func (s *Servers[T]) follow(endpoints []scrape.Endpoint) {
	if slices.EqualFunc(s.list, endpoints, func(server *Server[T], endpoint scrape.Endpoint) bool { return server.Endpoint == endpoint }) {
		return
	}
	departed := make(map[scrape.Endpoint]*Server[T], len(s.list))
	for _, server := range s.list {
		departed[server.Endpoint] = server
	}
	s.list = make([]*Server[T], len(endpoints))
	for i, endpoint := range endpoints {
		if s.list[i] = departed[endpoint]; s.list[i] == nil {
			s.list[i] = s.join(endpoint)
		}
		delete(departed, endpoint)
	}
	for _, server := range departed {
		server.release()
	}
}

func (s *Servers[T]) join(endpoint scrape.Endpoint) *Server[T] {
	pool := s.pool
	shared, release := pool.shared.Acquire(serverKey{endpoint, s.token}, func() sharedServer[T] {
		client := scrape.NewClient(pool.Network, endpoint, s.token)
		return sharedServer[T]{New(pool.Timing, func(ctx context.Context) (T, error) { return pool.Fetch(ctx, client) }), client}
	})
	return &Server[T]{Endpoint: endpoint, shared: shared.Value, release: release}
}

// Close releases the trigger's share of every server.
func (s *Servers[T]) Close() { s.follow(nil) }
