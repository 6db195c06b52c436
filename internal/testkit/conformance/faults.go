package conformance

import (
	"testing"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

func checkFaults(t *testing.T, subject Subject) {
	for _, fault := range []fault{refuses, hangs, cutsReply, sendsGarbage} {
		t.Run(string(fault), func(t *testing.T) {
			r := newRig(t, subject)
			server := r.start()
			reader := r.open(t, server.address)
			reader.awaitWork(busy)

			server.set(fault)
			reader.awaitOutage(1)
			reader.skipped += unknownHold
			reader.awaitCause("")

			server.SetWork(busier)
			server.set(healthy)
			reader.awaitWork(busier)
		})
	}
}

// awaitOutage reads until no signal has a value. Until then a Known reading must be that from before.
func (r *reader) awaitOutage(members int) {
	r.t.Helper()
	r.until("no value", func(sample source.Sample) bool {
		statuses := []signal.Status{r.status(sample)}
		if r.readsMemory() {
			statuses = append(statuses, sample.Memory.Status)
		}
		known, valued := 0, 0
		for _, status := range statuses {
			if status.State == signal.Empty {
				r.t.Fatalf("a fault reads as nothing to measure: %+v", sample)
			}
			if status.State == signal.Known {
				known++
			}
			if status.HasValue() {
				valued++
			}
		}
		if known == len(statuses) && !r.shows(sample, busy, members) {
			r.t.Fatalf("a fault reads as other work: %+v", sample)
		}
		return valued == 0
	})
}

func checkRollCall(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	first, second := r.start(), r.start()
	reader := r.open(t, first.address+","+second.address)
	both := func(sample source.Sample) bool { return reader.shows(sample, busy, 2) }
	usualWarnings := len(reader.until("both members", both).Warnings)

	second.set(refuses)
	reader.until("a lower bound", func(sample source.Sample) bool {
		status := reader.status(sample)
		if status.State != signal.Unknown && !both(sample) {
			t.Fatalf("a member is left out before unknownHold: %+v", sample)
		}
		return status.Partial
	})
	reader.skipped += unknownHold
	reader.until("one member, and a warning", func(sample source.Sample) bool {
		return reader.shows(sample, busy, 1) && len(sample.Warnings) > usualWarnings
	})

	first.set(refuses)
	reader.awaitOutage(1)
	reader.skipped += unknownHold
	reader.awaitCause("")

	first.set(healthy)
	second.set(healthy)
	reader.until("both members, and no warning", func(sample source.Sample) bool {
		return both(sample) && len(sample.Warnings) == usualWarnings
	})
	if reader.completed > 0 {
		t.Errorf("members that went and came back count as %g completed", reader.completed)
	}
}
