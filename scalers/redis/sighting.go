package redis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/spelling"
)

const (
	// maxComparedBytes is the length of the longest name in a listing.
	maxComparedBytes = 64
	// A near miss differs in at most nearEdits letters, and in at most a third of them.
	nearEdits = 2
)

// sighting tells a queue that has drained from one that may be misnamed, since Redis reads both as empty.
type sighting struct {
	name       string
	seen       bool
	suggestion string
	looked     time.Time
}

// warning is "" once the queue has been seen. exists says whether it is in evidence now.
func (s *sighting) warning(ctx context.Context, client tenant, exists bool, others search) string {
	s.seen = s.seen || exists
	if s.seen {
		return ""
	}
	if s.suggestion == "" && time.Since(s.looked) > catalogLifetime {
		if names, fresh := client.queueNames(ctx, others, time.Time{}); fresh {
			s.suggestion = nearest(s.name, names)
			s.looked = time.Now()
		}
	}
	const unseen = "queue %.80q has never been seen in Redis, and reads as empty: "
	switch {
	case s.suggestion != "":
		return fmt.Sprintf(unseen+"did you mean %q?", s.name, s.suggestion)
	case !others.plain:
		return fmt.Sprintf(unseen+"if it has been used, check redisQueue, redisKeyPrefix and the database number", s.name)
	}
	return ""
}

// nearest returns the closest near miss, or "". Any other name is unrelated, and may be private.
func nearest(name string, names []string) string {
	name = name[:min(len(name), maxComparedBytes)]
	others := slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
	return spelling.Nearest(name, others, min(nearEdits, len(name)/3))
}
