package poll

import (
	"context"
	"slices"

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
	id     ID
	access connect.Access
}

// NewServers calls newFetch once for each server, so a fetch may remember things about its own.
func NewServers[T any](poller *Poller, newFetch func() HTTPFetch[T]) *Servers[T] {
	return &Servers[T]{pool: NewPool[serverKey, T](poller), newFetch: newFetch}
}

func (s *Servers[T]) open(namespace string, id ID, connector *connect.Connector) *Poll[T] {
	return s.pool.Open(namespace, serverKey{id, connector.Access}, func() Fetcher[T] {
		client, fetch := connector.ToEndpoint(id.Endpoint), s.newFetch()
		return Fetcher[T]{
			Fetch: func(ctx context.Context, memory *fair.Account) (T, error) { return fetch(ctx, client.Charging(memory)) },
			Close: client.Close,
		}
	})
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
