package testkit

import (
	"testing"
	"time"
)

const (
	// defaultLimit is generous because only a test that fails ever uses it up.
	defaultLimit = time.Minute
	retryEvery   = 25 * time.Millisecond
)

// Eventually retries until check returns nil, and otherwise fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Retry(defaultLimit, retryEvery, check); err != nil {
		t.Fatal(err)
	}
}

// Retry calls check until it returns nil or the limit has passed, and returns its last result.
func Retry(limit, every time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(every)
	}
}
