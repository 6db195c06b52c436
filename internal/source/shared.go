package source

import "sync"

// Shared hands out one value per key, such as a connection pool per address and credentials, and
// closes it when its last user lets go. The zero value is ready to use.
type Shared[K comparable, V interface{ Close() }] struct {
	mu      sync.Mutex
	entries map[K]*sharedEntry[V]
}

type sharedEntry[V any] struct {
	value V
	users int
}

// Acquire returns the key's value and the function that releases it. create runs under a lock, so
// it must do no I/O.
func (s *Shared[K, V]) Acquire(key K, create func() V) (value V, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, ok := s.entries[key]
	if !ok {
		if s.entries == nil {
			s.entries = make(map[K]*sharedEntry[V])
		}
		entry = &sharedEntry[V]{value: create()}
		s.entries[key] = entry
	}
	entry.users++
	return entry.value, sync.OnceFunc(func() {
		if s.leave(key, entry) {
			entry.value.Close()
		}
	})
}

func (s *Shared[K, V]) leave(key K, entry *sharedEntry[V]) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.users--
	if entry.users == 0 {
		delete(s.entries, key)
	}
	return entry.users == 0
}
