// Package llamatest prepares real llama.cpp servers on a tiny model, which it generates.
package llamatest

import (
	_ "embed"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
)

// Slots is how many requests a server runs at once.
const Slots = 2

//go:embed model.py
var modelScript string

// Program returns the path of llama-server.
func Program(t testing.TB) string {
	t.Helper()
	return testkit.Program(t, "llama-server")
}

// WriteModel generates a model of 318 kB. It needs a Python with gguf beside llama-server, as
// scripts/fetch-programs.sh installs them.
func WriteModel(t testing.TB, path string) {
	t.Helper()
	python := filepath.Join(filepath.Dir(Program(t)), "python3")
	output, err := exec.CommandContext(t.Context(), python, "-c", modelScript, path).CombinedOutput()
	if err != nil {
		testkit.Missing(t, "%s cannot write a model: %v\n%s", python, err, output)
	}
}

// Flags makes a server listen on host:port, use one thread, show its metrics and download nothing.
func Flags(address string, more ...string) []string {
	host, port, _ := net.SplitHostPort(address)
	return append([]string{
		"--host", host, "--port", port, "--offline", "--metrics",
		"--threads", "1", "--ctx-size", "32768", "--parallel", strconv.Itoa(Slots),
	}, more...)
}
