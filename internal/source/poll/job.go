package poll

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/panics"
)

const (
	// retryAfter is the longest that a quick failure stands before another try.
	retryAfter = 5 * time.Second
	// earlyMargin keeps a reader that comes a little early from skipping a whole turn.
	earlyMargin = 100 * time.Millisecond

	// After timeoutsBeforeRest timeouts in a row, a server rests between fetches: 2, 4, 8, then 16 s.
	timeoutsBeforeRest = 3
	firstRest          = 2 * time.Second
	longestRest        = 16 * time.Second
)

// job is one thing that is fetched again and again, for all the triggers that want it.
type job[T any] struct {
	poller  *Poller
	fetcher Fetcher[T]

	// mu guards the fields below.
	mu     sync.Mutex
	latest Result[T]
	// pending is the fetch that is waiting for a turn or running, if any.
	pending *attempt
	// took is how long the last fetch did. If that is over MaxWait, readers do not wait for the next.
	took time.Duration
	// timeouts counts those in a row.
	timeouts int
	closed   bool
}

type attempt struct {
	// at is on the reader's clock, and asked on the real one.
	at, asked time.Time
	// namespaces lists those in whose line the fetch waits. The first turn to come takes it.
	namespaces []string
	// wasHeldBack means that a limit kept it from having a turn at once.
	wasHeldBack bool
	// cancel is nil until the fetch has its turn.
	cancel context.CancelFunc
	done   chan struct{}
}

func newJob[T any](poller *Poller, fetcher Fetcher[T]) *job[T] {
	fetcher.Timeout = cmp.Or(fetcher.Timeout, poller.options.Timeout)
	return &job[T]{poller: poller, fetcher: fetcher, latest: Result[T]{Err: connect.ErrTimeout}}
}

// requestIfDue decides and asks under one lock. A fetch that ended in between would be repeated at once.
func (j *job[T]) requestIfDue(namespace string, now time.Time, every time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropOldResult(now, every)
	if j.latest.Err != nil {
		every = min(every, retryAfter)
	}
	if now.Sub(j.latest.At) >= every-min(earlyMargin, every/10) {
		j.requestLocked(namespace, now)
	}
}

// requestUnlessRecent reports whether the job has a recent result, or began a fetch for one. A server
// that rests has neither, and is then spared a timer.
func (j *job[T]) requestUnlessRecent(namespace string, now time.Time, every time.Duration) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropOldResult(now, every)
	if !j.latest.At.IsZero() && j.timeouts < timeoutsBeforeRest {
		return true
	}
	return j.requestLocked(namespace, now)
}

func (j *job[T]) request(namespace string, at time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.requestLocked(namespace, at)
}

// dropOldResult keeps a result that nobody has asked about for long from passing for the present.
func (j *job[T]) dropOldResult(now time.Time, every time.Duration) {
	if j.latest.Err == nil && j.pending == nil && now.Sub(j.latest.At) > 2*every+j.fetcher.Timeout {
		j.latest.Err, j.latest.At = connect.ErrTimeout, time.Time{}
	}
}

// requestLocked reports whether it began a fetch, which it does not while one is pending or the server rests.
func (j *job[T]) requestLocked(namespace string, at time.Time) (began bool) {
	if j.closed || j.isResting(at) {
		return false
	}
	began = j.pending == nil
	if began {
		j.pending = &attempt{at: at, asked: time.Now(), done: make(chan struct{})}
	}
	// A namespace whose line is long must not hold up what others want too.
	fetch := j.pending
	if fetch.cancel == nil && !slices.Contains(fetch.namespaces, namespace) {
		fetch.namespaces = append(fetch.namespaces, namespace)
		j.poller.turns.Go(namespace, j.priority(), func() { j.run(fetch, namespace) })
		fetch.wasHeldBack = fetch.wasHeldBack || j.poller.turns.Limit(namespace) != nil
	}
	return began
}

func (j *job[T]) isResting(now time.Time) bool {
	if j.timeouts < timeoutsBeforeRest {
		return false
	}
	rest := firstRest
	for i := timeoutsBeforeRest; i < j.timeouts && rest < longestRest; i++ {
		rest *= 2
	}
	return now.Sub(j.latest.At) < j.fetcher.Timeout+rest
}

func (j *job[T]) priority() fair.Priority {
	switch {
	case j.timeouts > 0:
		return fair.Failing
	case j.latest.At.IsZero():
		return fair.Untried
	}
	return fair.Proven
}

func (j *job[T]) forgetTimeouts() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.timeouts = 0
}

func (j *job[T]) run(fetch *attempt, namespace string) {
	ctx, cancel := context.WithTimeout(context.Background(), j.fetcher.Timeout)
	defer cancel()
	if !j.begin(fetch, cancel) {
		return
	}
	value, err := j.fetch(ctx, namespace)
	timedOut := err != nil && (ctx.Err() != nil || errors.Is(err, connect.ErrTimeout))

	j.mu.Lock()
	defer j.mu.Unlock()
	j.latest.At, j.latest.Err = fetch.at, err
	if err == nil {
		j.latest.Value, j.latest.Answered = value, true
	}
	if timedOut {
		j.timeouts++
	} else {
		j.timeouts = 0
	}
	j.took = time.Since(fetch.asked)
	j.pending = nil
	close(fetch.done)
}

// begin reports false if the fetch has had a turn in another namespace's line, or is no longer wanted.
func (j *job[T]) begin(fetch *attempt, cancel context.CancelFunc) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed || fetch.cancel != nil {
		return false
	}
	fetch.cancel = cancel
	// The time spent waiting for the turn makes the reply no older. Allowing for a wait for the CPU too would
	// make the next read seem early, and so skip its fetch.
	if fetch.wasHeldBack {
		fetch.at = fetch.at.Add(time.Since(fetch.asked).Truncate(earlyMargin))
	}
	return true
}

func (j *job[T]) fetch(ctx context.Context, namespace string) (value T, err error) {
	defer panics.Recover(j.poller.log, "the "+string(j.poller.options.Source)+" source", &err)
	memory := j.poller.replyMemory.Open(namespace, freeReplyBytes)
	defer memory.Close()
	return j.fetcher.Fetch(ctx, memory)
}

func (j *job[T]) wait(ctx context.Context) {
	j.mu.Lock()
	fetch, slow := j.pending, j.took >= j.poller.options.MaxWait
	j.mu.Unlock()
	if fetch == nil || slow {
		return
	}
	left := j.poller.options.MaxWait - time.Since(fetch.asked)
	if left <= 0 {
		return
	}
	select {
	case <-fetch.done:
	case <-ctx.Done():
	case <-time.After(left):
	}
}

// result lets the last value stand while the next is on its way, since a server is slow just when its
// answer matters most. The value is withdrawn at the timeout, even if the fetch is still waiting for a turn.
func (j *job[T]) result(namespace string) Result[T] {
	j.mu.Lock()
	defer j.mu.Unlock()
	result, fetch := j.latest, j.pending
	if fetch == nil {
		return result
	}
	waited := time.Since(fetch.asked)
	// A server that is always slow is not overdue, or its fleet could never shrink.
	result.Overdue = waited >= max(j.poller.options.MaxWait, 2*j.took)
	allowed := j.fetcher.Timeout
	if result.Err != nil {
		// There is no value to keep, and a limit that holds the fetch back is the better cause.
		allowed = j.poller.options.MaxWait
	}
	if waited < allowed {
		return result
	}
	if fetch.cancel == nil {
		result.Err = cmp.Or(j.poller.turns.Limit(namespace), result.Err)
	}
	result.Err = cmp.Or(result.Err, connect.ErrTimeout)
	return result
}

func (j *job[T]) Close() {
	j.mu.Lock()
	j.closed = true
	fetch := j.pending
	running := fetch != nil && fetch.cancel != nil
	j.mu.Unlock()
	if running {
		fetch.cancel()
		<-fetch.done
	}
	if j.fetcher.Close != nil {
		j.fetcher.Close()
	}
}
