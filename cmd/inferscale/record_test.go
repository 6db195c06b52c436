//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

// recording is a run of record, whose output can be read while it runs.
type recording struct {
	t    *testing.T
	path string
	stop func() error
}

func startRecording(t *testing.T, address string) recording {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "trace.csv"))
	if err != nil {
		t.Fatal(err)
	}
	root := newRootCommand()
	root.SetArgs([]string{"record", "test/worker", "--address", address})
	root.SetOut(out)
	root.SetErr(t.Output())
	ctx, interrupt := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- root.ExecuteContext(ctx) }()
	r := recording{t, out.Name(), sync.OnceValue(func() error {
		defer out.Close()
		interrupt()
		return <-done
	})}
	t.Cleanup(func() { _ = r.stop() })
	r.await("^"+traceHeader, 1)
	return r
}

const traceRow = `(?m)^\d.*Z,[\d.]+,[\d.]+$`

func (r recording) await(pattern string, count int) {
	r.t.Helper()
	err := testkit.Retry(time.Minute, 100*time.Millisecond, func() error {
		text, err := os.ReadFile(r.path)
		if err == nil && len(regexp.MustCompile(pattern).FindAll(text, -1)) != count {
			err = fmt.Errorf("want %s %d times in:\n%s", pattern, count, text)
		}
		return err
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r recording) requests() []trace.Request {
	r.t.Helper()
	if err := r.stop(); err != nil {
		r.t.Fatal(err)
	}
	found, err := trace.ReadFile(r.path, trace.Options{})
	if err != nil || len(found.Assumptions) > 0 {
		r.t.Fatalf("error %v, assumptions %v", err, found.Assumptions)
	}
	return found.Requests
}

// startApplication runs a script of test/workers until the test ends.
func startApplication(t *testing.T, redis *redistest.Server, command ...string) {
	t.Helper()
	app := exec.CommandContext(t.Context(), command[0], command[1:]...)
	app.Dir = "../../test/workers"
	app.Env = append(os.Environ(), "BROKER_URL=redis://"+redis.Addr+"/0", "C_FORCE_ROOT=1")
	app.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	app.Cancel = func() error { return syscall.Kill(-app.Process.Pid, syscall.SIGKILL) }
	if err := app.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = app.Wait() })
}

func TestRealWorkersJobsAreRecordedAndTheLateOnesListed(t *testing.T) {
	const uuid = `^[0-9a-f-]{36}$`
	for name, library := range map[string]struct {
		script, worker, keys []string
		id                   string
	}{
		"stream": {[]string{"redis", "stream"}, []string{"pod-a"}, []string{"redisLayout", "stream", "redisGroup", "workers"}, `^\d+-\d+$`},
		"list":   {[]string{"redis", "list"}, []string{"pod-a"}, []string{"redisProcessingList", "busy"}, `^$`},
		"rq":     {[]string{"rq"}, []string{"pod-a"}, []string{"redisLayout", "rq"}, uuid},
		"celery": {[]string{"celery"}, []string{"--concurrency=1"}, []string{"redisLayout", "celery", "redisWorkerPrefix", "celery@"}, uuid},
		"events": {[]string{"celery"}, []string{"--concurrency=1", "-E"}, []string{"redisLayout", "celery", "redisWorkerPrefix", "celery@"}, uuid},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script := slices.Concat([]string{testkit.WorkersPython(t, "redis", library.script[0]), "-B", library.script[0] + "_app.py"}, library.script[1:])
			redis := redistest.StartReal(t)
			scaler := servertest.Start(t, server.Options{SampleInterval: 250 * time.Millisecond})
			startApplication(t, redis, slices.Concat(script, []string{"worker"}, library.worker)...)
			ref := servertest.Ref("worker", append(library.keys,
				"queueSource", "redis", "redisURL", redis.Addr, "redisQueue", "gpu", "latencyTarget", "7s")...)
			_, _, _ = scaler.Ask(ref) // A stream's group may not exist yet.
			recorded := startRecording(t, scaler.GRPCAddress())

			// The first job gives the worker time to start. Of the three that come together, the last is late.
			const length = 3 * time.Second
			plan := jobtest.Plan{{At: 0, Length: length}, {At: 12 * time.Second, Length: length}}
			plan = append(plan, plan[1], plan[1])
			startApplication(t, redis, slices.Concat(script, plan.Play())...)
			recorded.await(traceRow, len(plan))

			requests := recorded.requests()
			truth, _ := jobtest.Recorded(t, redis.Client())
			const slack = 2 * time.Second
			seconds := func(amount float64) time.Duration { return time.Duration(amount * float64(time.Second)) }
			// The first job is left out, since a producer may take seconds to connect for it.
			for _, request := range requests[1:] {
				jobtest.WantNear(t, "the gap between arrivals", seconds(request.Arrival-requests[1].Arrival), 0, 0, slack)
				jobtest.WantNear(t, "a run", seconds(request.Duration), length, 0, slack)
			}
			reply, err := inferscalev1.NewInspectClient(scaler.Conn).GetWorkload(t.Context(), &inferscalev1.GetWorkloadRequest{Namespace: "test", Name: "worker"})
			late := reply.GetWorkload().GetLateJobs()
			if err != nil || len(late) == 0 {
				t.Fatalf("error %v, and the late jobs %v", err, late)
			}
			last := late[len(late)-1]
			t.Logf("recorded %v; the last job was %+v, and is listed as %v", requests, truth[len(truth)-1], last)
			jobtest.WantNear(t, "the late job's wait", last.GetWait().AsDuration(), truth[len(truth)-1].Wait, 0, slack)
			if !regexp.MustCompile(library.id).MatchString(last.GetId()) {
				t.Errorf("the late job's id is %q", last.GetId())
			}
			expectExplain(t, scaler.GRPCAddress(), "test/worker", false, `Last late jobs.*\n.*`+last.GetId())
		})
	}
}

// forward passes connections to whichever address is current, as a Service does.
func forward(t *testing.T, current *atomic.Value) (address string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(t.Context(), "tcp", current.Load().(string))
			if err != nil {
				_ = near.Close()
				continue
			}
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return listener.Addr().String()
}

func TestRecordOutlastsARestartAndAnOutageAndTellsOfBoth(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	redis := redistest.StartReal(t)
	ref := servertest.Ref("worker", "queueSource", "redis", "redisURL", redis.Addr, "redisQueue", "gpu",
		"redisProcessingList", "busy", "latencyTarget", "1m")
	var current atomic.Value
	start := func() *servertest.Server {
		scaler := servertest.Start(t, server.Options{})
		scaler.Await(ref, 0, false)
		current.Store(scaler.GRPCAddress())
		return scaler
	}
	runJob := func(scaler *servertest.Server) {
		redis.Client().RPush(t.Context(), "busy", "a customer's secret")
		expectExplain(t, scaler.GRPCAddress(), "test/worker", false, "0 waiting, 1 running")
		redis.Client().RPop(t.Context(), "busy")
	}
	first := start()
	recorded := startRecording(t, forward(t, &current))
	runJob(first)
	recorded.await(traceRow, 1)
	recorded.await("#", 0)

	first.Stop()
	second := start()
	recorded.await("# jobs are missing", 1)
	runJob(second)
	recorded.await(traceRow, 2)

	redis.Stop()
	recorded.await("# jobs may be missing", 1)
	second.Stop()
	if requests := recorded.requests(); len(requests) != 2 {
		t.Errorf("got %v", requests)
	}
	recorded.await("to the end", 1)
	recorded.await("secret", 0)
}

func TestRecordSaysWhyItCannot(t *testing.T) {
	e := startExplained(t)
	e.add("ml", "worker")
	for args, want := range map[string]string{
		"ml/worker":           "takes a latencyTarget",
		"ml/wroker":           `did you mean "ml/worker"`,
		"worker":              "namespace/name",
		"":                    "namespace/name",
		"ml/worker --for -1s": "--for",
		"ml/worker --address " + testkit.FreeAddress(t): "cannot reach",
	} {
		var out strings.Builder
		root := newRootCommand()
		root.SetArgs(append([]string{"record", "--address", e.GRPCAddress()}, strings.Fields(args)...))
		root.SetOut(&out)
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%q: got error %v and output %q, want %q", args, err, out.String(), want)
		}
	}
}
