// Package pause waits between the turns of a loop.
package pause

import (
	"context"
	"time"
)

// For waits out a delay, or returns the context's error as soon as it ends.
func For(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}
