// Package testkit holds what tests share: programs and data from the machine, a wait loop,
// certificates and guarded networks.
package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips a test that lacks something on a developer's machine, and fails it in CI.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Slow leaves a test out of the quick tier, which is make test.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("make test-all runs this")
	}
}

// Program returns the path of a program on PATH. A test that needs one is slow.
func Program(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed", name)
	}
	return path
}

// Data returns the path of a third-party scrape or trace under INFERSCALE_TESTDATA. That data is not
// part of the project, so without the variable the test is skipped, in CI too.
func Data(t testing.TB, parts ...string) string {
	t.Helper()
	root := os.Getenv("INFERSCALE_TESTDATA")
	if root == "" {
		t.Skip("INFERSCALE_TESTDATA is not set")
	}
	return filepath.Join(root, filepath.Join(parts...))
}
