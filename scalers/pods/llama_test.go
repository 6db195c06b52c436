//go:build unix

package pods

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/llamatest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

// llama is a real llama.cpp server.
type llama struct {
	t       testing.TB
	address string
}

func writeModel(t *testing.T, folder, name string) (path string) {
	path = filepath.Join(folder, name+".gguf")
	llamatest.WriteModel(t, path)
	return path
}

func startLlama(t testing.TB, flags ...string) llama {
	l := llama{t, testkit.FreeAddress(t)}
	command := exec.CommandContext(t.Context(), llamatest.Program(t), llamatest.Flags(l.address, flags...)...)
	command.Env = []string{"HOME=" + t.TempDir()}
	// A router runs each model in a process of its own.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // It is killed.
	l.await("/health", `"ok"`)
	return l
}

func (l llama) call(ctx context.Context, method, path, body string) (string, error) {
	return llamatest.Call(ctx, method, "http://"+l.address+path, body)
}

func (l llama) shows(path, mark string) error {
	text, err := l.call(l.t.Context(), http.MethodGet, path, "")
	if err == nil && !strings.Contains(text, mark) {
		return fmt.Errorf("%s lacks %s: %s", path, mark, text)
	}
	return err
}

func (l llama) await(path, mark string) {
	l.t.Helper()
	testkit.Eventually(l.t, func() error { return l.shows(path, mark) })
}

// complete runs one short request to its end.
func (l llama) complete(model string) {
	l.t.Helper()
	body := fmt.Sprintf(`{"model":%q,"prompt":"a","n_predict":8}`, model)
	text, err := l.call(l.t.Context(), http.MethodPost, "/completion", body)
	if err != nil || !strings.Contains(text, `"tokens_predicted":8`) {
		l.t.Fatalf("got %s, %v", text, err)
	}
}

// mix is the tokens of a request.
type mix struct{ prompt, output int }

// serve runs a request of exactly that many tokens, with no help from a cache.
func (l llama) serve(ctx context.Context, m mix) error {
	const letter = ",270"
	const format = `{"prompt":[%s],"n_predict":%d,"ignore_eos":true,"cache_prompt":false,"temperature":0}`
	body := fmt.Sprintf(format, strings.Repeat(letter, m.prompt)[1:], m.output)
	text, err := l.call(ctx, http.MethodPost, "/completion", body)
	if err == nil && !strings.Contains(text, fmt.Sprintf(`"tokens_predicted":%d,`, m.output)) {
		return fmt.Errorf("a request ended early: %s", text)
	}
	return err
}

// hold opens requests that must last until release is called.
func (l llama) hold(model string, requests int) (release func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var open sync.WaitGroup
	for range requests {
		open.Go(func() {
			body := fmt.Sprintf(`{"model":%q,"prompt":"a","n_predict":16000,"ignore_eos":true,"stream":true}`, model)
			text, err := l.call(ctx, http.MethodPost, "/completion", body)
			if ctx.Err() == nil {
				l.t.Errorf("a request ended early, after %d bytes: %v", len(text), err)
			}
		})
	}
	l.t.Cleanup(open.Wait)
	return cancel
}

// watcher reads a real server on the real clock.
type watcher struct {
	t      testing.TB
	reader source.Reader
}

func (l llama) watch(keys metadata) watcher {
	return l.open(l.trigger(keys), 25*time.Millisecond)
}

func (l llama) trigger(keys metadata) *trigger.Config {
	return parse(l.t, metadata{"podServer": "llamacpp", "podAddresses": l.address}, keys)
}

// engineTrigger has its engine read. No keys can ask for that, since llama.cpp has no histograms to judge a
// target by.
func (l llama) engineTrigger() *trigger.Config {
	config := l.trigger(metadata{"podTimeout": "1m"})
	config.Sizing, config.Engine.PerToken = trigger.ServerSizing, time.Second
	return config
}

func (l llama) open(config *trigger.Config, interval time.Duration) watcher {
	env := source.Env{Network: testkit.Loopback(l.t), Interval: interval}
	reader := Kind().New(env).Open(sourcetest.Namespace, config)
	l.t.Cleanup(reader.Close)
	return watcher{l.t, reader}
}

func (w watcher) read() source.Sample {
	request := source.Request{Now: time.Now(), Fleet: signal.Fleet{Status: signal.Nothing("no Kubernetes access")}}
	return w.reader.Read(w.t.Context(), request)
}

func (w watcher) until(accept func(signal.Queue) bool) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if queue := w.read().Queue; !accept(queue) {
			return fmt.Errorf("gave up at %+v", queue)
		}
		return nil
	})
}

func holds(waiting, running float64) func(signal.Queue) bool {
	return func(q signal.Queue) bool {
		return q.State == signal.Known && q.Waiting == waiting && q.Running == running
	}
}

func isIdle(q signal.Queue) bool { return q.State == signal.Known && q.IsIdle() }

func TestRealLlamaShowsWhatItsClientKnows(t *testing.T) {
	server := startLlama(t, "--model", writeModel(t, t.TempDir(), "a"))
	w := server.watch(nil)
	w.until(isIdle)

	server.complete("a")
	w.until(signal.Queue.Moved)
	w.until(isIdle)

	releaseRunning := server.hold("a", llamatest.Slots)
	w.until(holds(0, llamatest.Slots))
	releaseWaiting := server.hold("a", 3)
	w.until(holds(3, llamatest.Slots))
	releaseRunning()
	w.until(holds(3-llamatest.Slots, llamatest.Slots))
	releaseWaiting()
	w.until(isIdle)
}

func TestRealLlamaCountsTheTokensOfItsClient(t *testing.T) {
	server := startLlama(t, "--model", writeModel(t, t.TempDir(), "a"))
	w := server.open(server.engineTrigger(), 25*time.Millisecond)
	w.until(isIdle)
	for range 2 {
		if err := server.serve(t.Context(), mix{prompt: 100, output: 30}); err != nil {
			t.Fatal(err)
		}
	}
	var total signal.Engine
	testkit.Eventually(t, func() error {
		for _, engine := range w.read().Engines.Pods {
			total = addWork(engine, total.EngineWork)
		}
		if total.PromptTokens != 200 || total.OutputTokens != 60 || total.TokenGapTime <= 0 {
			return fmt.Errorf("gave up at %s", describeEngine(total))
		}
		return nil
	})
}

func TestRealLlamaRouterLoadsNothingForAScrape(t *testing.T) {
	models := t.TempDir()
	writeModel(t, models, "a")
	writeModel(t, models, "b")
	server := startLlama(t, "--models-dir", models, "--models-max", "1")
	b := server.watch(metadata{"podModel": "b"})
	b.until(isIdle)
	server.complete("b")
	b.until(signal.Queue.Moved)

	release := server.hold("b", 3)
	b.until(holds(1, llamatest.Slots))
	for _, keys := range []metadata{{"podModel": "a"}, {"podPath": "/metrics?model=a"}} {
		server.watch(keys).until(isIdle)
	}
	if err := server.shows("/metrics?model=a&autoload=false", "not loaded"); err != nil {
		t.Error(err)
	}
	server.watch(metadata{"podModel": "b"}).until(holds(1, llamatest.Slots))
	release()
	b.until(isIdle)

	for _, keys := range []metadata{nil, {"podModel": "misspelt"}} {
		server.watch(keys).until(func(q signal.Queue) bool {
			return q.State == signal.Unknown && strings.Contains(q.Cause, "podModel")
		})
	}
}

func TestRealLlamaIsLeftAsleep(t *testing.T) {
	server := startLlama(t, "--model", writeModel(t, t.TempDir(), "a"), "--sleep-idle-seconds", "1")
	const asleep = `"is_sleeping":true`
	server.await("/props", asleep)
	w := server.watch(metadata{"podTimeout": "1m"})
	w.until(isIdle)
	if err := server.shows("/props", asleep); err != nil {
		t.Error(err)
	}
	server.hold("a", 1)
	w.until(holds(0, 1))
}
