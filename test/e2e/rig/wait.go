//go:build e2e

package rig

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
)

// Patience is how long anything may take. It is generous because the machine may be busy, and only a
// failing test waits it out.
const Patience = 3 * time.Minute

// pollEvery is long because many checks start kubectl.
const pollEvery = 250 * time.Millisecond

func poll(check func() error) error { return testkit.Retry(Patience, pollEvery, check) }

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
