package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source"
)

const (
	// A batcher rests between flushes, so that more triggers make batches larger, not more frequent.
	minRest = 5 * time.Millisecond
	// maxRest also follows a failure, which spares a struggling server a stream of new connections.
	maxRest = 200 * time.Millisecond
	// maxBatchBytes keeps the expected replies of a batch well inside maxReplyBytes.
	maxBatchBytes = 8 << 20
	// A batch's callers go on in groups. A thousand at once would keep every core busy for tens of
	// milliseconds, and KEDA's calls would wait behind them.
	groupSize, groupPause = 32, time.Millisecond
)

// batcher joins the rounds of many triggers into one flush. It has a goroutine only while it has work.
type batcher[T any] struct {
	life  context.Context
	log   *zap.Logger
	flush func(ctx context.Context, commands []goredis.Cmder) (T, error)
	// restFactor stretches the rest to a multiple of the flush, where a flush is costly however small.
	restFactor int
	running    sync.WaitGroup

	// mu guards the fields below.
	mu      sync.Mutex
	waiting []*batch[T]
	active  bool
}

type batch[T any] struct {
	commands []goredis.Cmder
	bytes    int
	// abandoned is when the last of its callers gives up.
	abandoned time.Time

	groups  []*callerGroup
	callers int
	result  T
	err     error
}

// callerGroup is up to groupSize of a batch's callers.
type callerGroup struct {
	// released is closed once the result is set.
	released chan struct{}
	waiting  sync.WaitGroup
}

// submit returns once the batch that the round joined has been flushed.
func (b *batcher[T]) submit(ctx context.Context, r *round) (T, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(source.ReadTimeout)
	}
	joined, group := b.join(r, deadline)
	defer group.waiting.Done()
	select {
	case <-group.released:
		return joined.result, joined.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (b *batcher[T]) join(r *round, deadline time.Time) (joined *batch[T], group *callerGroup) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || b.waiting[len(b.waiting)-1].bytes+r.expectedBytes() > maxBatchBytes {
		b.waiting = append(b.waiting, new(batch[T]))
	}
	open := b.waiting[len(b.waiting)-1]
	open.commands = append(open.commands, r.Cmds()...)
	open.bytes += r.expectedBytes()
	if open.callers%groupSize == 0 {
		open.groups = append(open.groups, &callerGroup{released: make(chan struct{})})
	}
	group = open.groups[len(open.groups)-1]
	group.waiting.Add(1)
	open.callers++
	if deadline.After(open.abandoned) {
		open.abandoned = deadline
	}
	if !b.active {
		b.active = true
		b.running.Go(b.drain)
	}
	return open, group
}

// next returns the first batch that someone still waits for, or nil.
func (b *batcher[T]) next() *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.waiting) > 0 {
		first := b.waiting[0]
		b.waiting = slices.Delete(b.waiting, 0, 1)
		if time.Now().Before(first.abandoned) {
			return first
		}
	}
	b.active = false
	return nil
}

func (b *batcher[T]) drain() {
	for current := b.next(); current != nil; current = b.next() {
		started := time.Now()
		b.flushOne(current)
		rest := min(max(time.Duration(b.restFactor)*time.Since(started), minRest), maxRest)
		if current.err != nil {
			rest = maxRest
		}
		rested := time.After(rest)
		current.releaseCallers()
		select {
		case <-rested:
		case <-b.life.Done():
		}
	}
}

func (b *batch[T]) releaseCallers() {
	for i, group := range b.groups {
		if i > 0 {
			time.Sleep(groupPause)
		}
		close(group.released)
		group.waiting.Wait()
	}
}

func (b *batcher[T]) flushOne(current *batch[T]) {
	ctx, cancel := context.WithTimeout(b.life, source.ReadTimeout)
	defer cancel()
	current.err = containPanic(b.log, func() (err error) {
		current.result, err = b.flush(ctx, current.commands)
		return err
	})
}

// wait returns once the goroutine has gone. The batcher's life must have ended.
func (b *batcher[T]) wait() { b.running.Wait() }
