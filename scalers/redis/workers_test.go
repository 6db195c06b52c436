package redis

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

const workersDir = "../../test/workers"

// application runs one of the scripts in test/workers against a real Redis.
type application struct {
	t       *testing.T
	server  *redistest.Server
	command []string
	env     []string
}

func pythonApplication(t *testing.T, library string) *application {
	t.Helper()
	t.Parallel()
	return startPython(t, library)
}

func startPython(t *testing.T, library string, args ...string) *application {
	t.Helper()
	command := append([]string{testkit.WorkersPython(t, "redis", library), "-B", library + "_app.py"}, args...)
	return &application{t: t, server: redistest.StartReal(t), command: command}
}

func bullApplication(t *testing.T, name string) *application {
	t.Helper()
	t.Parallel()
	return startBull(t, name)
}

func startBull(t *testing.T, name string) *application {
	t.Helper()
	node := testkit.Program(t, "node")
	if _, err := os.Stat(filepath.Join(workersDir, "node_modules", name)); err != nil {
		testkit.Missing(t, "BullMQ is not installed: run npm ci --prefix test/workers")
	}
	return &application{t: t, server: redistest.StartReal(t), command: []string{node, "bullmq_app.js", name}}
}

func (a *application) prepare(args []string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), a.command[0], slices.Concat(a.command[1:], args)...)
	command.Dir = workersDir
	command.Env = append(append(os.Environ(), "BROKER_URL=redis://"+a.server.Addr+"/0", "C_FORCE_ROOT=1",
		"PYTHONWARNINGS=ignore"), a.env...)
	return command
}

func (a *application) run(args ...string) {
	a.t.Helper()
	if output, err := a.prepare(args).CombinedOutput(); err != nil {
		a.t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

// startWorker returns the function that kills the worker's process group. A job that has left the
// group, as RQ's does, ends when Redis stops.
func (a *application) startWorker(args ...string) (kill func()) {
	a.t.Helper()
	command := a.prepare(append([]string{"worker"}, args...))
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Stderr, command.WaitDelay = a.t.Output(), 100*time.Millisecond
	if err := command.Start(); err != nil {
		a.t.Fatal(err)
	}
	kill = func() {
		if command.ProcessState == nil {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
			_ = command.Wait()
		}
	}
	a.t.Cleanup(kill)
	return kill
}

func (a *application) awaitStarted(count int64) {
	a.t.Helper()
	eventually(a.t, "jobs to start", func() bool { return do(a.t, a.server, "LLEN", "test:started") == count })
}

func (a *application) release(count int) {
	a.t.Helper()
	for range count {
		do(a.t, a.server, "RPUSH", "test:release", 1)
	}
}
