// Package refresh lets readers share a value that is fetched in the background, so that it is
// fetched once however many want it, and a server that hangs delays them only once.
package refresh

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// Patience is how long readers wait for a fetch. It fits in one read's deadline.
	Patience = 1500 * time.Millisecond
	// retryAfter is the longest that a failure stands before another try.
	retryAfter = 5 * time.Second
	// slack keeps a reader that comes a little early from skipping a whole turn.
	slack = 100 * time.Millisecond
)

// ErrPending stands in for a result until a fetch has ended.
var ErrPending = errors.New("no answer yet: check that the server is healthy and that no NetworkPolicy blocks it")

// Timing bounds the fetches of a Value.
type Timing struct {
	// Timeout ends a fetch.
	Timeout time.Duration
	// Patience ends the wait for it, counted from its start.
	Patience time.Duration
}

// Result is the outcome of one fetch.
type Result[T any] struct {
	Value T
	Err   error
	// At is the time given to the call of Refresh that began the fetch.
	At time.Time
}

// Age is never negative, although readers' clocks are read in any order.
func (r Result[T]) Age(now time.Time) time.Duration { return max(now.Sub(r.At), 0) }

// Value holds the latest result of a fetch. It has no timer: only Refresh starts one.
type Value[T any] struct {
	fetch  func(context.Context) (T, error)
	timing Timing

	// mu guards the rest.
	mu      sync.Mutex
	latest  Result[T]
	running *attempt
	// slow means that the last fetch outlasted the readers' patience, so they skip the wait.
	slow   bool
	closed bool
}

type attempt struct {
	cancel  context.CancelFunc
	done    chan struct{}
	waitEnd time.Time
}

// New does no I/O. fetch must return when its context ends, and is never called concurrently.
func New[T any](timing Timing, fetch func(context.Context) (T, error)) *Value[T] {
	return &Value[T]{fetch: fetch, timing: timing, latest: Result[T]{Err: ErrPending}}
}

// Refresh starts a fetch, unless one is running or the last began less than every ago.
func (v *Value[T]) Refresh(now time.Time, every time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.latest.Err != nil {
		every = min(every, retryAfter)
	}
	age := now.Sub(v.latest.At)
	// A clock that was set back makes the age negative, but so does a reader that was held up.
	recent := age < every-min(slack, every/10) && age > -v.timing.Timeout
	if v.closed || v.running != nil || recent {
		return
	}
	if v.latest.Err == nil && age > 2*every+v.timing.Timeout {
		// Nobody has asked for a long while, so this must not pass for the present.
		v.latest = Result[T]{Err: ErrPending}
	}
	ctx, cancel := context.WithTimeout(context.Background(), v.timing.Timeout)
	v.running = &attempt{cancel: cancel, done: make(chan struct{}), waitEnd: time.Now().Add(v.timing.Patience)}
	go v.run(ctx, v.running, now)
}

func (v *Value[T]) run(ctx context.Context, running *attempt, at time.Time) {
	result := Result[T]{At: at}
	defer func() {
		if recover() != nil {
			// The panic's value could quote a reply.
			result.Err = errors.New("internal error while reading the reply")
		}
		running.cancel()
		v.mu.Lock()
		defer v.mu.Unlock()
		v.latest, v.running, v.slow = result, nil, !time.Now().Before(running.waitEnd)
		close(running.done)
	}()
	result.Value, result.Err = v.fetch(ctx)
}

// Wait gives a running fetch what is left of its patience, and returns the latest result.
func (v *Value[T]) Wait(ctx context.Context) Result[T] {
	v.mu.Lock()
	running, slow := v.running, v.slow
	v.mu.Unlock()
	if running != nil && !slow {
		select {
		case <-running.done:
		case <-ctx.Done():
		case <-time.After(time.Until(running.waitEnd)):
		}
	}
	return v.Latest()
}

// Latest returns the latest result without waiting. A server that was quick and now keeps a fetch
// waiting may be down, so its last answer no longer counts.
func (v *Value[T]) Latest() Result[T] {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.latest.Err == nil && v.running != nil && !v.slow && !time.Now().Before(v.running.waitEnd) {
		return Result[T]{Err: ErrPending}
	}
	return v.latest
}

// Close ends a running fetch and waits for it.
func (v *Value[T]) Close() {
	v.mu.Lock()
	running := v.running
	v.closed = true
	v.mu.Unlock()
	if running != nil {
		running.cancel()
		<-running.done
	}
}
