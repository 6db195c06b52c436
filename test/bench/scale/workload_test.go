//go:build e2e

package scale

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
)

// podsEach is how many ready pods a workload starts with, unless it sleeps.
const podsEach = 2

// workload is a ScaledObject with one trigger. Its name is unique in the cluster.
type workload struct {
	ref *externalscaler.ScaledObjectRef
	// pods is how many it starts with.
	pods int
	// wokenAt is when a stream last said that it is active, or nil.
	wokenAt atomic.Pointer[time.Time]
	// rightAnswers gives the replica counts that are right at present.
	rightAnswers func() span
	// troubled is set for a workload that is broken on purpose, and need not be answered.
	troubled bool
	// podNetwork is the first three numbers of its pods' addresses, on loopback.
	podNetwork string
}

func newWorkload(namespace, name string, trigger map[string]string) *workload {
	trigger["scalerAddress"] = "inferscale.inferscale.svc:6000"
	return &workload{
		ref:          &externalscaler.ScaledObjectRef{Namespace: namespace, Name: name, ScalerMetadata: trigger},
		rightAnswers: func() span { return span{0, maxReplicas} },
		pods:         podsEach,
		podNetwork:   "127.0.1",
	}
}

func (w *workload) readEvery() time.Duration {
	if w.pods == 0 {
		return readAsleepEvery
	}
	return readEvery
}

func (w *workload) podName(index int) string {
	return fmt.Sprintf("%s-%s-pod%d", w.ref.GetName(), templateHash, index)
}

func (w *workload) podIP(index int) string { return fmt.Sprintf("%s.%d", w.podNetwork, 1+index) }

// blame names the workload in an error, if there is one.
func (w *workload) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s/%s: %w", w.ref.GetNamespace(), w.ref.GetName(), err)
}

// span is a range of counts, with both its ends.
type span struct{ least, most int }

func exactly(value int) span { return span{value, value} }

func (s span) join(other span) span { return span{min(s.least, other.least), max(s.most, other.most)} }

func (s span) check(what string, value int) error {
	if value < s.least || value > s.most {
		return fmt.Errorf("%d %s, want %d to %d", value, what, s.least, s.most)
	}
	return nil
}
