//go:build e2e

package rig

import (
	"errors"
	"testing"
	"time"
)

// Patience is how long anything may take. It is generous because the machine may be busy, and only a
// failing test waits it out.
const Patience = 3 * time.Minute

// hopeless ends a wait early.
type hopeless struct{ error }

func poll(check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil || errors.As(err, new(hopeless)) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Eventually waits until check returns nil, and otherwise ends the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := poll(check); err != nil {
		t.Fatalf("gave up waiting: %v", err)
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
