package kube

import (
	"context"
	"sync"
	"time"
)

// latch lets callers wait for something's first result.
type latch struct {
	opened chan struct{}
	once   sync.Once
}

func newLatch() *latch { return &latch{opened: make(chan struct{})} }

func (l *latch) open() { l.once.Do(func() { close(l.opened) }) }

func (l *latch) isOpen() bool {
	select {
	case <-l.opened:
		return true
	default:
		return false
	}
}

func (l *latch) wait(ctx context.Context) {
	select {
	case <-l.opened:
	case <-ctx.Done():
	}
}

// sleep ends early with ctx.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
