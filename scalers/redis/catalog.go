package redis

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agnivade/levenshtein"
	goredis "github.com/redis/go-redis/v9"
)

const (
	catalogLifetime = time.Minute
	// A suggestion is an extra, so it gets a small part of a read's time and of the server's:
	// each scan is followed by a rest of scanRest times its length.
	scanTimeout    = 500 * time.Millisecond
	scanRest       = 10
	scanPages      = 10
	scanPageSize   = 1000
	maxSuggestions = 200
)

// Only what looks like a queue's name is ever shown.
var showableName = regexp.MustCompile(`^[\w:.{}/-]{1,64}$`)

// isQueueName leaves out the exchanges that Celery makes for itself.
func isQueueName(name string) bool {
	return showableName.MatchString(name) && name != "celeryev" && !strings.HasSuffix(name, ".pidbox")
}

// search describes the keys that reveal a layout's queues: the prefix, the queue's name, and then
// either nothing or the separator and anything. An empty keyType is any type.
type search struct {
	prefix, separator, keyType string
	// plain is set for plain lists: a drained one leaves no key, and most lists are no queue.
	plain bool
}

func (s search) queueOf(key string) string {
	name := strings.TrimPrefix(key, s.prefix)
	if s.separator != "" {
		name, _, _ = strings.Cut(name, s.separator)
	}
	return name
}

// catalog caches the names of the queues that a server has.
type catalog struct {
	// turn is held while found is read or filled.
	turn  chan struct{}
	found map[search]listing
	// rested is when the next scan may start.
	rested time.Time
}

type listing struct {
	names []string
	taken time.Time
}

// names returns a listing taken after notBefore. It reports false if it is worth asking again.
func (c *catalog) names(ctx context.Context, s *server, wanted search, notBefore time.Time) ([]string, bool) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, false
	}
	defer func() { <-c.turn }()
	expired := func(_ search, l listing) bool { return time.Since(l.taken) > catalogLifetime }
	if found := c.found[wanted]; expired(wanted, found) || found.taken.Before(notBefore) {
		taken := time.Now()
		if taken.Before(c.rested) {
			return found.names, false
		}
		names, err := scan(ctx, s, wanted)
		c.rested = time.Now().Add(scanRest * time.Since(taken))
		if err != nil && !isReply(err) {
			return found.names, false
		}
		maps.DeleteFunc(c.found, expired)
		c.found[wanted] = listing{names, taken}
	}
	return c.found[wanted].names, true
}

func scan(ctx context.Context, s *server, wanted search) ([]string, error) {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`).Replace
	pattern := escape(wanted.prefix) + "*"
	var (
		mu    sync.Mutex
		names []string
	)
	err := s.eachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		var cursor uint64
		for range scanPages {
			keys, next, err := node.ScanType(ctx, cursor, pattern, scanPageSize, wanted.keyType).Result()
			if err != nil {
				return err
			}
			mu.Lock()
			for _, key := range keys {
				if name := wanted.queueOf(key); isQueueName(name) {
					names = append(names, name)
				}
			}
			mu.Unlock()
			if cursor = next; cursor == 0 {
				break
			}
		}
		return nil
	})
	slices.Sort(names)
	names = slices.Compact(names)
	return slices.Clone(names[:min(len(names), maxSuggestions)]), err
}

// sighting tells a queue that has drained from one that may be misnamed, since Redis reads both as empty.
type sighting struct {
	seen       bool
	suggestion string
	looked     time.Time
}

// warning is "" once the queue has been seen. exists says whether it is in evidence now.
func (q *sighting) warning(ctx context.Context, s *server, name string, exists bool, others search) string {
	if q.seen = q.seen || exists; q.seen {
		return ""
	}
	if q.suggestion == "" && time.Since(q.looked) > catalogLifetime {
		if names, ok := s.catalog.names(ctx, s, others, time.Time{}); ok {
			q.suggestion, q.looked = nearest(name, names, !others.plain), time.Now()
		}
	}
	switch {
	case q.suggestion != "":
		return fmt.Sprintf("queue %.80q has never been seen in Redis, and reads as empty: did you mean %q?", name, q.suggestion)
	case !others.plain:
		return fmt.Sprintf("queue %.80q has never been seen in Redis, and reads as empty: "+
			"if it has been used, check redisQueue, redisKeyPrefix and the database number", name)
	}
	return ""
}

// nearest returns the closest other name. Unless far is set, it must be a near miss.
func nearest(name string, names []string, far bool) string {
	name = name[:min(len(name), 64)]
	best, bestDistance := "", min(2, len(name)/3)+1
	if far {
		bestDistance = 65
	}
	for _, candidate := range names {
		if candidate == name || max(len(candidate)-len(name), len(name)-len(candidate)) >= bestDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
