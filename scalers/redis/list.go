package redis

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
)

const layoutList layoutName = "list"

func listLibrary() *library {
	return &library{
		name: layoutList, names: search{keyType: "list", plain: true}, open: openLists,
		workKeys: func(s *settings, queue string) []string {
			if s.ProcessingList == "" {
				return []string{queue}
			}
			return []string{queue, s.ProcessingList}
		},
	}
}

// lists reads plain lists or sorted sets, and the list that workers move running items to.
type lists struct {
	client tenant
	queues []listQueue
	// processing is a key, or "" if the trigger names no such list.
	processing string
	isTimed    bool

	scriptDenied time.Time
	// itemBytes is the size of an item where MEMORY USAGE is denied, or zero until one has been read.
	itemBytes int
}

// listQueue is one key of waiting items.
type listQueue struct {
	key string
	// isSorted says that the key was a sorted set when it last existed.
	isSorted bool
}

func openLists(client tenant, config *trigger.Config) layout {
	s := settingsOf(config)
	l := &lists{client: client}
	for _, name := range s.Queues {
		l.queues = append(l.queues, listQueue{key: s.KeyPrefix + name})
	}
	if s.ProcessingList != "" {
		l.processing, l.isTimed = s.KeyPrefix+s.ProcessingList, config.Latency.On
	}
	rules := &jobs.Rules{
		HidesRunning: l.processing == "", Undated: true, Surplus: jobs.SurplusIsAbandoned,
		Remedy: "have workers move such items back to the queue, or remove them with LREM",
	}
	// It remembers nothing that a loss of data would spoil.
	return track(rules, config, func() lister { return l })
}

// list gives all the lists as one queue, since they share the processing list.
func (l *lists) list(ctx context.Context, _ *source.Request, out *reading) ([]jobs.Queue, error) {
	r, err := l.count(ctx)
	if err == nil && l.switchTypes(r.waiting) {
		r, err = l.count(ctx)
	}
	if err != nil {
		return nil, err
	}
	queue := jobs.Queue{Name: l.processing}
	for _, length := range r.waiting {
		queue.Waiting += r.count(length)
		out.footprint.add(holdsWaiting, length.Val())
	}
	if l.processing != "" {
		queue.Running = r.count(r.running)
		out.footprint.add(holdsRunning, r.running.Val())
	}
	for i, length := range r.waiting {
		out.exists[i] = r.count(length)+queue.Running > 0
	}
	if r.err != nil {
		return nil, r.err
	}
	if l.isTimed {
		l.listWaiting(ctx, r, &queue)
	}
	if queue.Running > 0 {
		l.listRunning(ctx, r.runningSize, &queue, out)
	}
	return []jobs.Queue{queue}, nil
}

// listCounts is the first round of a read.
type listCounts struct {
	*round
	// waitingSizes is asked only where jobs are timed.
	waiting, waitingSizes []*goredis.IntCmd
	// running and runningSize are nil without a processing list.
	running, runningSize *goredis.IntCmd
}

func (l *lists) count(ctx context.Context) (listCounts, error) {
	r := listCounts{round: l.client.newRound(), waiting: make([]*goredis.IntCmd, len(l.queues))}
	for i, queue := range l.queues {
		if queue.isSorted {
			r.waiting[i] = r.ZCard(ctx, queue.key)
		} else {
			r.waiting[i] = r.LLen(ctx, queue.key)
		}
		if l.isTimed {
			r.waitingSizes = append(r.waitingSizes, r.MemoryUsage(ctx, queue.key))
		}
	}
	if l.processing != "" {
		r.running = r.LLen(ctx, l.processing)
		r.runningSize = r.MemoryUsage(ctx, l.processing)
	}
	return r, l.client.run(ctx, r.round)
}

// switchTypes takes each key that refused its command for the other type, and reports whether any did.
func (l *lists) switchTypes(lengths []*goredis.IntCmd) (switched bool) {
	for i, length := range lengths {
		if replyCode(length.Err()) == "WRONGTYPE" {
			l.queues[i].isSorted = !l.queues[i].isSorted
			switched = true
		}
	}
	return switched
}
