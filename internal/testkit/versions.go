package testkit

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// versionsVariable is "old", the default, for the system's Redis and Python libraries, or "new" for Valkey and
// the libraries that scripts/fetch-programs.sh pins.
const versionsVariable = "INFERSCALE_TEST_VERSIONS"

func wantsNewVersions(t testing.TB) bool {
	t.Helper()
	versions := os.Getenv(versionsVariable)
	if versions != "" && versions != "old" && versions != "new" {
		t.Fatalf("%s is %q: set it to old or new", versionsVariable, versions)
	}
	return versions == "new"
}

// RedisProgram returns the name of the server that tests run as a real Redis.
func RedisProgram(t testing.TB) string {
	t.Helper()
	if wantsNewVersions(t) {
		return "valkey-server"
	}
	return "redis-server"
}

// WorkersPython returns a Python that has the libraries, for the scripts in test/workers.
func WorkersPython(t testing.TB, libraries ...string) string {
	t.Helper()
	Slow(t)
	// Distributions install the libraries for the system's Python, which may not be the first on PATH.
	pythons := []string{"python3", "/usr/bin/python3"}
	if wantsNewVersions(t) {
		pythons = []string{"workers-python"}
	}
	const probe = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	for _, python := range pythons {
		if exec.CommandContext(t.Context(), python, append([]string{"-c", probe}, libraries...)...).Run() == nil {
			return python
		}
	}
	Missing(t, "%s with %s is not installed", pythons[0], strings.Join(libraries, " and "))
	return ""
}
