package conformance

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/trigger"
)

func checkPlaceholders(t *testing.T, subject Subject) {
	name := string(subject.Kind.Name)
	for gives, keys := range map[trigger.Signals]Keys{
		trigger.GivesQueue:   {"queueSource": name},
		trigger.GivesLatency: {"latencySource": name, "latencyTarget": "2s"},
		trigger.GivesMemory:  {"gpuMemorySource": name},
	} {
		if subject.Kind.Gives&gives == 0 {
			continue
		}
		metadata := Keys{"queueTarget": "5", "queueSource": subject.Keys(source.Nowhere)["queueSource"]}
		maps.Copy(metadata, keys)
		for _, declared := range subject.kinds() {
			maps.Copy(metadata, declared.Placeholders(metadata))
		}
		if _, err := subject.schema().Parse(metadata); err != nil {
			t.Errorf("%v: %v", metadata, err)
		}
	}
}

func checkWork(t *testing.T, subject Subject) {
	const address = hostName + ":1"
	work := subject.parse(t, address).Work()
	otherTarget := Keys{"queueTarget": "17"}
	if subject.parse(t, address).ReadsEngines() {
		otherTarget = Keys{"firstTokenTarget": "17s"}
	}
	same := []Keys{otherTarget}
	if !subject.ThroughKubernetes {
		same = append(same, subject.tlsKeys(address, newCertificates()))
	}
	if subject.Credentials != nil {
		same = append(same, subject.Credentials("another"))
	}
	for _, change := range same {
		if got := subject.parse(t, address, change).Work(); got != work {
			t.Errorf("an edit of a target or of credentials changes the work from %s to %s", work, got)
		}
	}
	if subject.parse(t, address, subject.OtherQueue).Work() == work {
		t.Errorf("another queue is the same work: %s", work)
	}
	if subject.parse(t, "other.test:1").Work() == work {
		t.Errorf("another server is the same work: %s", work)
	}
}

func checkOpen(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	reader := r.open(t, hostName+":1")
	time.Sleep(2 * interval) // Lets any goroutine that Open began get as far as the network.
	reader.close()
	if lookups, dials := r.lookups.Load(), r.dials.Load(); lookups+dials > 0 {
		t.Errorf("%d lookups and %d dials without a read", lookups, dials)
	}
}

func checkReadings(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	server := r.start()
	reader := r.open(t, server.address)
	if reader.readsQueue() && subject.OtherQueue == nil {
		t.Error("the subject reads a queue, so it needs an OtherQueue")
	}
	for _, work := range []Work{busy, busier, {Completed: busier.Completed}} {
		server.SetWork(work)
		queue, traits := reader.awaitWork(work).Queue, reader.config.Traits
		agrees := queue.SeesRunning == traits.SeesRunning && queue.SeesCompleted == traits.SeesCompletions
		if reader.readsQueue() && !agrees {
			t.Errorf("the reading %+v disagrees with the traits %+v", queue, traits)
		}
	}
}

func checkCounters(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	server := r.start()
	reader := r.open(t, server.address)
	if !reader.readsQueue() || !reader.config.Traits.SeesCompletions {
		return
	}
	for _, step := range []struct {
		name      string
		work      Work
		completed float64
	}{
		{"a first total", busy, 0},
		{"five more", Work{Waiting: 6, Running: 2, Completed: busy.Completed + 5}, 5},
		{"a reset", Work{Waiting: 1}, 0},
		{"three after the reset", Work{Waiting: 2, Completed: 3}, 3},
	} {
		reader.completed, reader.arrived = 0, 0
		server.SetWork(step.work)
		reader.until(step.name, func(sample source.Sample) bool {
			return reader.shows(sample, step.work, 1) && reader.completed >= step.completed
		})
		if reader.completed != step.completed || step.completed == 0 && reader.arrived > 0 {
			t.Errorf("%s: %g completed and %g arrived, want %g completed",
				step.name, reader.completed, reader.arrived, step.completed)
		}
	}
}

// checkClose closes a reader at rest, and one whose server hangs.
func checkClose(t *testing.T, subject Subject) {
	for _, state := range []fault{healthy, hangs} {
		r := newRig(t, subject)
		server := r.start()
		before := goleak.IgnoreCurrent()
		reader := r.open(t, byName(server.address))
		reader.awaitWork(busy)
		if state == hangs {
			server.set(hangs)
			reader.until("a reply that hangs", func(sample source.Sample) bool {
				return server.state().swallowed > 0 && reader.status(sample).State == signal.Unknown
			})
		}
		reader.close()
		testkit.Eventually(t, func() error {
			if open := server.state().connections; open > 0 {
				return fmt.Errorf("%d connections are still open", open)
			}
			return goleak.Find(before)
		})
	}
}
