package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"
	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	plantedSecret = sourcetest.Planted
	patience      = 90 * time.Second
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type metadata = map[string]string

// probe is one trigger, read as the sampling loop would.
type probe struct {
	t       testing.TB
	reader  source.Reader
	request source.Request
	// ahead is added to the time of each read.
	ahead time.Duration
}

func newProvider(t testing.TB) source.Provider {
	return Kind().New(sourcetest.Env(t))
}

func parse(t testing.TB, address string, keys metadata) *trigger.Config {
	t.Helper()
	all := metadata{"queueSource": "redis", "queueTarget": "1", "redisURL": address, "redisQueue": "gpu"}
	maps.Copy(all, keys)
	config, err := schema.Parse(all)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func open(t testing.TB, address string, keys metadata) *probe {
	t.Helper()
	return openWith(t, newProvider(t), address, keys)
}

func openWith(t testing.TB, provider source.Provider, address string, keys metadata) *probe {
	t.Helper()
	p := &probe{t: t, reader: provider.Open("team", parse(t, address, keys))}
	p.request = source.Request{Fleet: signal.Fleet{Status: signal.Nothing("no Kubernetes")},
		StartupTime: 2 * time.Minute}
	t.Cleanup(p.reader.Close)
	return p
}

func (p *probe) withPods(names ...string) *probe {
	p.request.Fleet = sourcetest.Ready(names...)
	return p
}

func (p *probe) readWithin(timeout time.Duration) source.Sample {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), timeout)
	defer cancel()
	p.request.Now = time.Now().Add(p.ahead)
	sample := p.reader.Read(ctx, p.request)
	if strings.Contains(fmt.Sprintf("%+v", sample), plantedSecret) {
		p.t.Errorf("the secret shows in %+v", sample)
	}
	return sample
}

// read tries again after a timeout, which a loaded machine can cause.
func (p *probe) read() source.Sample {
	p.t.Helper()
	return p.until("an answer", func(s source.Sample) bool { return !strings.Contains(s.Queue.Cause, "in time") })
}

func (p *probe) until(what string, done func(source.Sample) bool) (sample source.Sample) {
	p.t.Helper()
	testkit.Eventually(p.t, func() error {
		sample = p.readWithin(patience)
		if !done(sample) {
			return fmt.Errorf("gave up waiting for %s; the last sample was %+v", what, sample)
		}
		return nil
	})
	return sample
}

func has(s source.Sample, waiting, running float64) bool {
	return s.Queue.State == signal.Known && s.Queue.Waiting == waiting && s.Queue.Running == running
}

// expect reads once.
func (p *probe) expect(waiting, running float64) source.Sample {
	p.t.Helper()
	sample := p.read()
	if !has(sample, waiting, running) {
		p.t.Fatalf("want %v waiting and %v running, got %+v", waiting, running, sample)
	}
	return sample
}

// await reads until the counts are reached. Its sample holds all the completions on the way.
func (p *probe) await(waiting, running float64) source.Sample {
	p.t.Helper()
	completed, restarted := 0.0, ""
	sample := p.until(fmt.Sprintf("%v waiting and %v running", waiting, running), func(s source.Sample) bool {
		completed, restarted = completed+s.Queue.Completed, cmp.Or(restarted, s.Queue.DataLoss)
		return has(s, waiting, running)
	})
	sample.Queue.Completed, sample.Queue.DataLoss = completed, restarted
	return sample
}

func (p *probe) expectFailure(cause string) {
	p.t.Helper()
	wantFailure(p.t, p.read(), cause)
}

func wantFailure(t testing.TB, sample source.Sample, cause string) {
	t.Helper()
	if sample.Queue.HasValue() || sample.Queue.State != signal.Unknown || !strings.Contains(sample.Queue.Cause, cause) {
		t.Fatalf("want an unknown queue because of %q, got %+v", cause, sample.Queue)
	}
}

func warns(sample source.Sample, text string) bool {
	return slices.ContainsFunc(sample.Warnings, func(warning string) bool { return strings.Contains(warning, text) })
}

func wantWarning(t testing.TB, sample source.Sample, text string) {
	t.Helper()
	if !warns(sample, text) {
		t.Errorf("want a warning with %q, got %q", text, sample.Warnings)
	}
}

func wantNoWarning(t testing.TB, sample source.Sample) {
	t.Helper()
	if len(sample.Warnings) > 0 {
		t.Errorf("want no warning, got %q", sample.Warnings)
	}
}

func wantCompleted(t testing.TB, sample source.Sample, want float64) {
	t.Helper()
	if sample.Queue.Completed != want || !sample.Queue.SeesCompleted {
		t.Errorf("want %v completed, got %+v", want, sample.Queue)
	}
}

func wantHourOld(t testing.TB, sample source.Sample) {
	t.Helper()
	if age := sample.Queue.OldestAge; age < time.Hour || age > time.Hour+10*time.Minute {
		t.Errorf("want an oldest age of about an hour, got %v", age)
	}
}

func hasLoad(sample source.Sample, want map[string]float64) bool {
	return sample.Load.State == signal.Known && maps.Equal(sample.Load.ByPod, want)
}

func do(t testing.TB, server *redistest.Server, args ...any) any {
	t.Helper()
	reply, err := server.Client().Do(t.Context(), args...).Result()
	if err != nil {
		t.Fatalf("%v: %v", args[0], err)
	}
	return reply
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !done() {
			return errors.New("gave up waiting for " + what)
		}
		return nil
	})
}

// statistic reads a number from a real server's INFO, where it follows the label.
func statistic(t testing.TB, server *redistest.Server, label string) int {
	t.Helper()
	_, rest, _ := strings.Cut(do(t, server, "INFO", "everything").(string), "\n"+label)
	value := 0
	_, _ = fmt.Sscanf(rest, "%d", &value) // A command that was never called has no line.
	return value
}

// onBoth runs a test on Redis and on the embedded server that the demo uses.
func onBoth(t *testing.T, test func(*testing.T, *redistest.Server)) {
	t.Run("real", func(t *testing.T) { test(t, redistest.StartReal(t)) })
	t.Run("embedded", func(t *testing.T) { test(t, redistest.StartEmbedded(t)) })
}

func (p *probe) awaitWarning(text string) {
	p.t.Helper()
	p.until("the warning "+text, func(s source.Sample) bool { return warns(s, text) })
}

// needRedis7 is for tests of what older versions lack.
func needRedis7(t *testing.T) {
	t.Helper()
	if statistic(t, redistest.StartReal(t), "redis_version:") < 7 {
		testkit.Missing(t, "redis-server is older than 7")
	}
}

// justBefore makes a change once, just ahead of a command, as a worker may between two rounds of a read.
func justBefore(server *miniredis.Miniredis, command string, change func()) {
	change = sync.OnceFunc(change)
	server.Server().SetPreHook(func(_ *miniserver.Peer, name string, _ ...string) bool {
		if strings.EqualFold(name, command) {
			change()
		}
		return false
	})
}
