//go:build e2e

package rig

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Change is a new value of spec.replicas, and when the watch delivered it.
type Change struct {
	At       time.Time
	Replicas int
}

// History is every value that a scale target's spec.replicas has had, however briefly.
type History struct {
	namespace *Namespace
	mu        sync.Mutex
	changes   []Change
}

// Record starts the history of a scale target. A test that fails prints it.
func (n *Namespace) Record(target *Object) *History {
	n.t.Helper()
	h := &History{namespace: n}
	n.watch(target.resource, "metadata.name="+target.Name, func(object *unstructured.Unstructured, _ bool) {
		replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
		h.mu.Lock()
		defer h.mu.Unlock()
		if len(h.changes) == 0 || h.changes[len(h.changes)-1].Replicas != int(replicas) {
			h.changes = append(h.changes, Change{time.Now(), int(replicas)})
		}
	})
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.t.Logf("replicas of %s: %s", target.Name, h)
		}
	})
	return h
}

// Since returns the value in force at a moment, and those that followed.
func (h *History) Since(moment time.Time) []Change {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := 0
	for i, change := range h.changes {
		if change.At.Before(moment) {
			first = i
		}
	}
	return slices.Clone(h.changes[first:])
}

// Await waits until spec.replicas has a value, and returns when it took it.
func (h *History) Await(replicas int) time.Time {
	h.namespace.t.Helper()
	var latest Change
	Eventually(h.namespace.t, func() error {
		changes := h.Since(time.Now())
		if latest = changes[len(changes)-1]; latest.Replicas != replicas {
			return fmt.Errorf("%d replicas, want %d", latest.Replicas, replicas)
		}
		return nil
	})
	return latest.At
}

// Stayed ends the test if spec.replicas has left a range since a moment.
func (h *History) Stayed(since time.Time, least, most int) {
	h.namespace.t.Helper()
	for _, change := range h.Since(since) {
		if change.Replicas < least || change.Replicas > most {
			h.namespace.t.Fatalf("%d replicas at %s, want %d to %d",
				change.Replicas, change.At.Format(time.TimeOnly), least, most)
		}
	}
}

// ReplicaSeconds adds up spec.replicas from a moment until now.
func (h *History) ReplicaSeconds(since time.Time) (total float64) {
	end := time.Now()
	for _, change := range slices.Backward(h.Since(since)) {
		total += float64(change.Replicas) * min(end.Sub(change.At), end.Sub(since)).Seconds()
		end = change.At
	}
	return total
}

func (h *History) String() string {
	var steps []string
	for _, change := range h.Since(time.Time{}) {
		steps = append(steps, fmt.Sprintf("%d at %s", change.Replicas, change.At.Format(time.TimeOnly)))
	}
	return strings.Join(steps, ", ")
}
