package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/timing"
	"github.com/inferscale/inferscale/internal/trigger"
)

// streams reads one consumer group of each stream.
type streams struct {
	client        tenant
	prefix, group string
	wantsLoad     bool
	concurrency   float64
	pods          podHistory
	streams       []stream
	// knowsConcurrency also holds for learned sizing, which takes the default at its word.
	knowsConcurrency bool
}

type stream struct {
	name, key string
	sighting  sighting
	// follower is nil without a latency target.
	follower *timing.Follower
	streamMemory
}

type streamMemory struct {
	acknowledged source.Counter
	progress     progress
	backlog      backlog
	audit        pendingAudit
	// previous is the group at the previous read.
	previous groupInfo
	// lagInflated is set once there was lag with nothing to deliver. Redis can keep entries that were
	// trimmed or deleted before delivery in the lag for ever.
	lagInflated bool
}

func newStreams(client tenant, config *trigger.Config) *streams {
	settings := settingsOf(config)
	l := &streams{
		client: client, prefix: settings.KeyPrefix, group: settings.Group,
		wantsLoad: config.SparesBusyPods(), concurrency: config.Slots(),
		knowsConcurrency: config.KnowsSlots(),
	}
	for _, name := range settings.Queues {
		l.streams = append(l.streams, stream{name: name, key: l.prefix + name, follower: newFollower(config)})
	}
	return l
}

func (l *streams) forget() {
	for i := range l.streams {
		l.streams[i].streamMemory = streamMemory{}
		l.streams[i].follower = restarted(l.streams[i].follower)
	}
}

func (l *streams) read(ctx context.Context, request *source.Request, out *reading) error {
	began := time.Now()
	l.pods.update(request.Fleet, request.Now)
	groups, err := l.readGroups(ctx)
	if err != nil {
		return err
	}
	out.load.traced = l.wantsLoad
	others := search{prefix: l.prefix, keyType: "stream"}
	var times jobTimes
	for i, group := range groups {
		s := &l.streams[i]
		group.addTo(&out.footprint)
		out.warn(s.sighting.warning(ctx, l.client, s.name, group.streamExists, others))
		if group.streamExists && !group.found {
			out.warn(fmt.Sprintf("stream %.80q has no group %.80q, so all its entries count as waiting: "+
				"check redisGroup, or create the group", s.name, l.group))
		}
		waiting, err := l.readWaiting(ctx, request.Now, s, group, out)
		if err != nil {
			return err
		}
		out.Waiting += float64(waiting)
		pending, err := l.readPending(ctx, request, began, s, group, &out.load)
		if err != nil {
			return err
		}
		s.addPending(request.Now, group, pending.prefetched, out)
		completed := s.completed(group, pending.fingerprints, waiting)
		out.Completed += completed
		if s.follower != nil && pending.areListed {
			times.add(s.follower, timing.Reading{
				Now: request.Now, Waiting: waiting + pending.prefetched, Running: pending.running, Ended: int(completed),
			})
		}
		out.Progressed = out.Progressed || s.previous.found && s.previous.delivered.before(group.delivered)
		s.previous = group
	}
	out.jobs = times.result(len(groups))
	return nil
}

// lag returns the waiting entries, where Redis's own numbers tell them.
func (s *stream) lag(group groupInfo) (waiting int, known bool) {
	if group.length == 0 || !group.hasDelivered() {
		return group.length, true
	}
	// Without entries-read, lag is null or a guess. Trimming can leave it above the length.
	known = group.lag > 0 && group.entriesRead >= 0 && !s.lagInflated
	return int(min(group.lag, int64(group.length))), known
}

func (l *streams) readWaiting(
	ctx context.Context, now time.Time, s *stream, group groupInfo, out *reading,
) (int, error) {
	s.lagInflated = s.lagInflated && group.lag != 0
	waiting, known := s.lag(group)
	if known && waiting == 0 {
		return 0, nil
	}
	s.backlog.dropThrough(group.delivered, group.length)
	reachedEnd, err := s.backlog.extend(ctx, l.client, s.key, !known)
	if len(s.backlog.ids) > 0 {
		out.OldestAge = max(out.OldestAge, ageSince(now, s.backlog.ids[0].unixMillis()))
	}
	switch {
	case known && reachedEnd && len(s.backlog.ids) == 0:
		s.lagInflated = true
		return 0, nil
	case known:
		// The entries were read only for their age, on which no count depends.
		return waiting, nil
	case !reachedEnd:
		out.Status = signal.Incomplete("Redis gives no usable lag for stream %.80q, "+
			"and not all of its entries have been counted (at most %d are)", s.name, maxEntries)
	}
	return min(len(s.backlog.ids), group.length), err
}

// completed returns the entries acknowledged since the previous read: counted where Redis gives
// entries-read, and otherwise derived.
func (s *stream) completed(group groupInfo, pending []uint64, waiting int) float64 {
	if !group.found {
		// Entries that a new group skips were never run.
		s.acknowledged, s.progress = source.Counter{}, progress{}
		return 0
	}
	derived := s.progress.advanceBeside(s.audit.stranded, pending, waiting+int(group.pending))
	if group.entriesRead >= 0 {
		return s.acknowledged.Advance(float64(group.entriesRead - group.pending))
	}
	s.acknowledged = source.Counter{}
	if !group.hasDelivered() {
		// Such a group has no entries-read yet, and will count from zero.
		s.acknowledged.Advance(0)
	}
	return float64(derived)
}
