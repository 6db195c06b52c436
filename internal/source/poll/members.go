package poll

import (
	"context"
	"errors"
	"slices"
	"unique"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
)

// ID identifies one of the HTTP servers that a trigger reads.
type ID struct {
	// Name is a pod's, since a new pod may get an old one's address. It is empty for a server that is
	// known by its address alone.
	Name     string
	Endpoint connect.Endpoint
}

// HTTPFetch gets a T from one server. See Fetcher.Fetch.
type HTTPFetch[T any] func(ctx context.Context, client connect.Client) (T, error)

// Servers holds the HTTP servers that all give a T in the same way. Triggers with the same
// credentials share their replies.
type Servers[T any] struct {
	pool     *Pool[serverKey, T]
	newFetch func() HTTPFetch[T]
}

type serverKey struct {
	id ID
	// access is interned, since several copies of the key are kept for each of thousands of servers.
	access unique.Handle[connect.Access]
}

// NewServers calls newFetch once for each server, so a fetch may remember things about its own.
func NewServers[T any](poller *Poller, newFetch func() HTTPFetch[T]) *Servers[T] {
	return &Servers[T]{pool: NewPool[serverKey, T](poller), newFetch: newFetch}
}

func (s *Servers[T]) open(namespace string, id ID, connector *connect.Connector) *Poll[T] {
	return s.pool.Open(namespace, serverKey{id, unique.Make(connector.Access)}, func() Fetcher[T] {
		server := &httpServer[T]{connector: connector, endpoint: id.Endpoint, get: s.newFetch()}
		return Fetcher[T]{Fetch: server.fetch, Close: server.disconnect, Timeout: connector.Access.Timeout}
	})
}

// httpServer has a client only from its first fetch, and drops it after a timeout. A client takes over
// 1 kB, and a namespace may list thousands of addresses that never answer.
type httpServer[T any] struct {
	connector *connect.Connector
	endpoint  connect.Endpoint
	get       HTTPFetch[T]
	client    *connect.Client
}

func (s *httpServer[T]) fetch(ctx context.Context, memory *fair.Account) (T, error) {
	if s.client == nil {
		s.client = new(s.connector.ToEndpoint(s.endpoint))
	}
	value, err := s.get(ctx, s.client.Charging(memory))
	if errors.Is(err, connect.ErrTimeout) {
		s.disconnect()
	}
	return value, err
}

func (s *httpServer[T]) disconnect() {
	if s.client != nil {
		s.client.Close()
		s.client = nil
	}
}

// Members is the servers that one trigger reads. S is what its reader remembers of each. It is not
// safe for concurrent use.
type Members[T, S any] struct {
	servers   *Servers[T]
	namespace string
	connector *connect.Connector
	list      []*Member[T, S]
}

// Member is one server. It stays the same object while it is followed.
type Member[T, S any] struct {
	ID
	*Poll[T]
	// State starts as the zero value.
	State S
}

// NewMembers returns an empty set.
func NewMembers[T, S any](servers *Servers[T], namespace string, connector *connect.Connector) *Members[T, S] {
	return &Members[T, S]{servers: servers, namespace: namespace, connector: connector}
}

// Follow makes these servers the members, and returns them in the same order. No ID may repeat.
func (m *Members[T, S]) Follow(ids []ID) []*Member[T, S] {
	if slices.EqualFunc(m.list, ids, func(member *Member[T, S], id ID) bool { return member.ID == id }) {
		return m.list
	}
	departed := make(map[ID]*Member[T, S], len(m.list))
	for _, member := range m.list {
		departed[member.ID] = member
	}
	m.list = make([]*Member[T, S], len(ids))
	for i, id := range ids {
		member := departed[id]
		if member == nil {
			member = &Member[T, S]{ID: id, Poll: m.servers.open(m.namespace, id, m.connector)}
		}
		m.list[i] = member
		delete(departed, id)
	}
	for _, member := range departed {
		member.Close()
	}
	return m.list
}

// All returns what Follow last did.
func (m *Members[T, S]) All() []*Member[T, S] { return m.list }

// Close releases every member.
func (m *Members[T, S]) Close() { m.Follow(nil) }
