package redis

import (
	"context"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
)

const layoutStream layoutName = "stream"

// A consumer may read ahead with COUNT, and Redis has no sign of life from one that is busy.
var streamRules = jobs.Rules{
	Patience: 30 * time.Second, Surplus: jobs.SurplusIsPrefetched, InOrder: true,
	Remedy: "have workers claim idle entries with XAUTOCLAIM, or remove them with XACK",
	Untraced: "a consumer with pending entries is not named after a pod of this workload: " +
		"name consumers after their pod, and claim the entries of dead ones",
}

func streamLibrary() *library {
	return &library{
		name: layoutStream, names: search{keyType: "stream"}, keepsEmptyKeys: true,
		workKeys: func(_ *settings, queue string) []string { return []string{queue} },
		open: func(client tenant, config *trigger.Config) layout {
			return track(&streamRules, config, func() lister { return newStreams(client, settingsOf(config)) })
		},
	}
}

// streams reads one consumer group of each stream.
type streams struct {
	client  tenant
	group   string
	streams []stream
}

type stream struct {
	name, key    string
	acknowledged source.Counter
	backlog      backlog
	// previous is the group at the previous read.
	previous groupInfo
	// lagInflated is set once there was lag with nothing to deliver. Redis can keep entries that were
	// trimmed or deleted before delivery in the lag for ever.
	lagInflated bool
}

func newStreams(client tenant, s *settings) *streams {
	l := &streams{client: client, group: s.Group}
	for _, name := range s.Queues {
		l.streams = append(l.streams, stream{name: name, key: s.KeyPrefix + name})
	}
	return l
}

func (l *streams) list(ctx context.Context, request *source.Request, out *reading) ([]jobs.Queue, error) {
	groups, err := l.readGroups(ctx)
	if err != nil {
		return nil, err
	}
	queues := make([]jobs.Queue, len(groups))
	for i, group := range groups {
		s, queue := &l.streams[i], &queues[i]
		group.addTo(&out.footprint)
		out.exists[i] = group.streamExists
		if group.streamExists && !group.found {
			out.warn(fmt.Sprintf("stream %.80q has no group %.80q, so all its entries count as waiting: "+
				"check redisGroup, or create the group", s.name, l.group))
		}
		queue.Name, queue.Running = s.name, int(group.pending)
		if err := l.countWaiting(ctx, s, group, queue, out); err != nil {
			return nil, err
		}
		if err := l.listPending(ctx, request.Now, s, queue); err != nil {
			return nil, err
		}
	}
	// Counters move only once nothing can fail, so that no completion is lost.
	for i, group := range groups {
		l.streams[i].countEnded(group, &queues[i])
	}
	return queues, nil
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

func (l *streams) countWaiting(ctx context.Context, s *stream, group groupInfo, queue *jobs.Queue, out *reading) error {
	s.lagInflated = s.lagInflated && group.lag != 0
	waiting, known := s.lag(group)
	if known && waiting == 0 {
		return nil
	}
	s.backlog.dropThrough(group.delivered, group.length)
	reachedEnd, err := s.backlog.extend(ctx, l.client, s.key, !known)
	if len(s.backlog.ids) > 0 {
		queue.Oldest = timeAt(s.backlog.ids[0].unixMillis())
	}
	switch {
	case known && reachedEnd && len(s.backlog.ids) == 0:
		s.lagInflated = true
		return nil
	case known:
		// The entries were read only for their age, on which no count depends.
		queue.Waiting = waiting
		return nil
	case !reachedEnd:
		out.Queue.Status = signal.Incomplete("Redis gives no usable lag for stream %.80q, "+
			"and not all of its entries have been counted (at most %d are)", s.name, maxEntries)
	}
	queue.Waiting = min(len(s.backlog.ids), group.length)
	return err
}

// listPending takes an entry's id for the time at which it was added, as it is unless its producer chose it.
func (l *streams) listPending(ctx context.Context, now time.Time, s *stream, queue *jobs.Queue) error {
	if queue.Running == 0 {
		return nil
	}
	r := l.client.newRound()
	r.expectIDs(3 * queue.Running)
	all := goredis.XPendingExtArgs{Stream: s.key, Group: l.group, Start: "-", End: "+", Count: maxEntries}
	pending := r.XPendingExt(ctx, &all)
	if err := l.client.run(ctx, r); err != nil {
		return err
	}
	if r.succeeded(pending) {
		for _, entry := range pending.Val() {
			id, _ := parseStreamID(entry.ID)
			queue.Jobs = append(queue.Jobs, jobs.Job{
				ID: jobs.Fingerprint(entry.ID), Name: jobs.NameOf(entry.ID), Worker: entry.Consumer, Attempt: entry.RetryCount,
				Ready: timeAt(id.unixMillis()), Started: now.Add(-entry.Idle),
			})
		}
	}
	queue.Gap = l.client.gapOf(r, queue.Running)
	return nil
}

// countEnded counts the entries that have been acknowledged, where Redis gives entries-read.
func (s *stream) countEnded(group groupInfo, queue *jobs.Queue) {
	queue.Progressed = s.previous.found && s.previous.delivered.before(group.delivered)
	if group.entriesRead >= 0 {
		queue.Ended = int(s.acknowledged.Advance(float64(group.entriesRead - group.pending)))
	} else {
		s.acknowledged = source.Counter{}
	}
	// Entries that a new group skips were never run.
	if group.entriesRead >= 0 || !s.previous.found {
		queue.Counter = jobs.CountsAll
	}
	if group.found && !group.hasDelivered() {
		// Such a group has no entries-read yet, and will count from zero.
		s.acknowledged.Advance(0)
	}
	s.previous = group
}
