package redis

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/fair"
)

const (
	catalogLifetime = time.Minute
	// No count depends on a listing, so it gets a small part of a read's time and of the server's:
	// each scan is followed by a rest of scanRestFactor times its length.
	scanTimeout    = 500 * time.Millisecond
	scanRestFactor = 10
	scanPages      = 10
	scanPageKeys   = 1000
	// maxListedNames bounds the names that a misspelt queue is compared with.
	maxListedNames = 200
)

var (
	// Only what looks like a queue's name is ever shown.
	showableName = regexp.MustCompile(`^[\w:.{}/-]{1,64}$`)
	globEscaper  = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)
)

// search describes the keys that reveal a layout's queues: the prefix, the queue's name and the suffix.
// An empty keyType is any type.
type search struct {
	prefix, suffix, keyType string
	// plain is set for plain lists: a drained one leaves no key, and most lists are no queue.
	plain bool
}

// under puts a trigger's prefix before the search's own.
func (s search) under(prefix string) search {
	s.prefix = prefix + s.prefix
	return s
}

// queueOf leaves out the exchanges that Celery makes for itself.
func (s search) queueOf(key string) (name string, ok bool) {
	name = strings.TrimSuffix(strings.TrimPrefix(key, s.prefix), s.suffix)
	return name, showableName.MatchString(name) && name != "celeryev" && !strings.HasSuffix(name, ".pidbox")
}

// catalog caches the names of the queues that a server has. It scans for one namespace at a time.
type catalog struct {
	server  *server
	turns   *fair.Turns
	running sync.WaitGroup

	// mu guards the fields below.
	mu       sync.Mutex
	listings map[search]listing
	pending  map[scanRequest]pendingScan
}

type listing struct {
	names []string
	taken time.Time
}

type scanRequest struct {
	namespace string
	search    search
}

type pendingScan struct {
	done chan struct{}
	// overdue is when reads stop waiting for it.
	overdue time.Time
}

func newCatalog(s *server) *catalog {
	return &catalog{
		server: s, turns: fair.NewTurns(fair.Limits{InAll: 1, PerNamespace: 1}),
		listings: make(map[search]listing), pending: make(map[scanRequest]pendingScan),
	}
}

// wait returns once the scans have gone. The server's life must have ended.
func (c *catalog) wait() { c.running.Wait() }

// queueNames returns the latest listing, and whether it is fresh and was taken after notBefore.
func (t tenant) queueNames(ctx context.Context, wanted search, notBefore time.Time) (names []string, fresh bool) {
	names, fresh = t.catalog.cached(wanted, notBefore)
	if fresh {
		return names, true
	}
	scan := t.catalog.request(scanRequest{t.namespace, wanted}, notBefore)
	select {
	case <-scan.done:
	case <-time.After(time.Until(scan.overdue)):
	case <-ctx.Done():
	}
	return t.catalog.cached(wanted, notBefore)
}

func (c *catalog) cached(wanted search, notBefore time.Time) (names []string, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.listings[wanted]
	return found.names, !found.expired() && !found.taken.Before(notBefore)
}

func (l listing) expired() bool { return time.Since(l.taken) > catalogLifetime }

// request queues a scan, unless the namespace already waits for the same one.
func (c *catalog) request(request scanRequest, notBefore time.Time) pendingScan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if scan, ok := c.pending[request]; ok {
		return scan
	}
	scan := pendingScan{done: make(chan struct{}), overdue: time.Now().Add(scanTimeout)}
	c.pending[request] = scan
	c.running.Add(1)
	c.turns.Go(request.namespace, fair.Proven, func() {
		defer c.running.Done()
		took := c.refresh(request.search, notBefore)
		close(scan.done)
		select {
		case <-time.After(scanRestFactor * took):
		case <-c.server.life.Done():
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, request)
	})
	return scan
}

// refresh scans, unless that has just been done for another namespace.
func (c *catalog) refresh(wanted search, notBefore time.Time) (took time.Duration) {
	if _, fresh := c.cached(wanted, notBefore); fresh {
		return 0
	}
	started := time.Now()
	names, err := c.scan(wanted)
	// A refusal is remembered as an empty listing, since asking again would not change it.
	if err == nil || isReply(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.listings, func(_ search, l listing) bool { return l.expired() })
		c.listings[wanted] = listing{names: names, taken: started}
	}
	return time.Since(started)
}

func (c *catalog) scan(wanted search) ([]string, error) {
	ctx, cancel := context.WithTimeout(c.server.life, scanTimeout)
	defer cancel()
	pattern := globEscaper.Replace(wanted.prefix) + "*" + wanted.suffix
	var (
		mu    sync.Mutex
		names []string
	)
	err := c.server.eachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		var cursor uint64
		for range scanPages {
			keys, next, err := node.ScanType(ctx, cursor, pattern, scanPageKeys, wanted.keyType).Result()
			mu.Lock()
			for _, key := range keys {
				if name, ok := wanted.queueOf(key); ok {
					names = append(names, name)
				}
			}
			mu.Unlock()
			if err != nil || next == 0 {
				return err
			}
			cursor = next
		}
		return nil
	})
	slices.Sort(names)
	names = slices.Compact(names)
	return slices.Clone(names[:min(len(names), maxListedNames)]), err
}
