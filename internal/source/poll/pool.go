package poll

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

// Pool shares one series of fetches between all the triggers that open the same key. A key must hold
// all that decides the reply, credentials included.
type Pool[K comparable, T any] struct {
	poller *Poller
	jobs   source.Shared[K, *job[T]]
	shares source.Shared[shareKey[K], share[T]]
}

type shareKey[K comparable] struct {
	namespace string
	key       K
}

// share is one namespace's use of a job, which counts once however many of its triggers read it.
type share[T any] struct {
	// job is nil if the namespace has reached a limit, which refused then names.
	job     *job[T]
	refused error
	release func()
}

func (s share[T]) Close() { s.release() }

// NewPool returns an empty pool.
func NewPool[K comparable, T any](poller *Poller) *Pool[K, T] { return &Pool[K, T]{poller: poller} }

// Open does no I/O. It calls create if nobody has the key open.
func (p *Pool[K, T]) Open(namespace string, key K, create func() Fetcher[T]) *Poll[T] {
	poll := &Poll[T]{namespace: namespace, offset: p.poller.nextOffset()}
	poll.acquire = func() (share[T], func()) {
		newShare := func() share[T] { return p.newShare(namespace, key, create) }
		return p.shares.Acquire(shareKey[K]{namespace, key}, newShare)
	}
	poll.join()
	return poll
}

func (p *Pool[K, T]) newShare(namespace string, key K, create func() Fetcher[T]) share[T] {
	if err := p.poller.polls.Take(namespace, 1); err != nil {
		return share[T]{refused: err, release: func() {}}
	}
	shared, release := p.jobs.Acquire(key, func() *job[T] { return newJob(p.poller, create()) })
	return share[T]{job: shared, release: func() {
		release()
		p.poller.polls.Return(namespace, 1)
	}}
}

// Poll is one trigger's view of something that is fetched. It is not safe for concurrent use.
type Poll[T any] struct {
	namespace string
	// offset is the poll's place in the interval, for RefreshLater.
	offset  float64
	acquire func() (share[T], func())
	// job is nil while the poll is refused.
	job     *job[T]
	refused error
	release func()
}

// join reports whether the poll is within the limits, and tries again if it was not.
func (p *Poll[T]) join() bool {
	if p.job != nil {
		return true
	}
	acquired, release := p.acquire()
	if acquired.refused != nil {
		release()
	}
	p.job, p.refused, p.release = acquired.job, acquired.refused, release
	return p.job != nil
}

// Refresh asks for a fetch now, unless one is on its way or the last began less than every ago.
func (p *Poll[T]) Refresh(now time.Time, every time.Duration) {
	if p.join() {
		p.job.requestIfDue(p.namespace, now, every)
	}
}

// RefreshLater asks for a fetch at the poll's own place in the coming interval, so that a read of a
// thousand servers does not ask them all at once. The result is for the next read. A poll with no
// recent result is also fetched now, for this read.
func (p *Poll[T]) RefreshLater(now time.Time, interval time.Duration) {
	if !p.join() {
		return
	}
	job, namespace := p.job, p.namespace
	if !job.requestUnlessRecent(namespace, now, interval) {
		return
	}
	delay := time.Duration(p.offset * float64(interval))
	time.AfterFunc(delay, func() { job.request(namespace, now.Add(delay)) })
}

// Wait gives a fetch that is on its way what is left of MaxWait, and returns the latest result.
func (p *Poll[T]) Wait(ctx context.Context) Result[T] {
	if p.job != nil {
		p.job.wait(ctx)
	}
	return p.Latest()
}

// Latest returns the latest result without waiting.
func (p *Poll[T]) Latest() Result[T] {
	if p.job == nil {
		return Result[T]{Err: p.refused}
	}
	return p.job.result(p.namespace)
}

// ForgetTimeouts ends the back-off, for a server that is known to have just come up.
func (p *Poll[T]) ForgetTimeouts() {
	if p.job != nil {
		p.job.forgetTimeouts()
	}
}

// Close ends the trigger's share. The last one ends a fetch in progress, and waits for it.
func (p *Poll[T]) Close() { p.release() }
