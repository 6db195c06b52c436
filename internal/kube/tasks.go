package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/inferscale/inferscale/internal/pause"
	"github.com/inferscale/inferscale/internal/source/panics"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

// tasks is a group of goroutines that end together, and with their parent's.
type tasks struct {
	ctx     context.Context
	cancel  context.CancelFunc
	log     *zap.Logger
	parent  *tasks
	running sync.WaitGroup
	// starting orders new goroutines against Close. The whole tree shares it.
	starting *sync.Mutex
}

func newTasks(log *zap.Logger) *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel, log: log, starting: new(sync.Mutex)}
}

func (t *tasks) child() *tasks {
	ctx, cancel := context.WithCancel(t.ctx)
	return &tasks{ctx: ctx, cancel: cancel, log: t.log, parent: t, starting: t.starting}
}

// Close returns when the goroutines of the group and of its children have ended.
func (t *tasks) Close() {
	t.starting.Lock()
	t.cancel()
	t.starting.Unlock()
	t.running.Wait()
}

// repeat calls step until the group is closed. After an error it calls failed and backs off.
func (t *tasks) repeat(step func(context.Context) error, failed func(error)) {
	t.starting.Lock()
	defer t.starting.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	for group := t; group != nil; group = group.parent {
		group.running.Add(1)
	}
	go func() {
		t.loop(step, failed)
		for group := t; group != nil; group = group.parent {
			group.running.Done()
		}
	}()
}

func (t *tasks) loop(step func(context.Context) error, failed func(error)) {
	delay := firstRetry
	for {
		err := t.survive(func() error { return step(t.ctx) })
		if t.ctx.Err() != nil {
			return
		}
		if err == nil {
			delay = firstRetry
			continue
		}
		failed(err)
		// A step that found the server away sent nothing, so trying it again soon costs nothing.
		if errors.As(err, new(awayError)) {
			delay = time.Second
		}
		if pause.For(t.ctx, wait.Jitter(delay, 0.5)) != nil {
			return
		}
		delay = min(2*delay, lastRetry)
	}
}

// survive turns a panic into an error.
func (t *tasks) survive(step func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error("panic while following a workload", panics.Fields(cause)...)
			err = errors.New("internal error in Kubernetes access: see inferscale's log")
		}
	}()
	return step()
}

// latch lets callers wait for something's first result.
type latch struct {
	opened chan struct{}
	open   func()
}

func newLatch() latch {
	opened := make(chan struct{})
	return latch{opened, sync.OnceFunc(func() { close(opened) })}
}

func (l latch) wait(ctx context.Context) {
	select {
	case <-l.opened:
	case <-ctx.Done():
	}
}
