package pods

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	starting    = signal.PodStarting
	ready       = signal.PodReady
	unready     = signal.PodUnready
	terminating = signal.PodTerminating
)

func TestPhases(t *testing.T) {
	busy := vllm{waiting: 3, running: 2, cache: 0.5}.page()
	for name, test := range map[string]struct {
		phase         signal.PodPhase
		answer        behaviour
		queue, memory string
		waiting       float64
	}{
		"no pods":                  {gone, nil, "empty", "empty", 0},
		"starting and silent":      {starting, nil, "empty", "empty", 0},
		"starting and idle":        {starting, vllm{}.page(), "empty", "empty", 0},
		"starting but at work":     {starting, busy, "known", "empty", 3},
		"ready":                    {ready, busy, "known", "known", 3},
		"ready and silent":         {ready, nil, "unknown", "unknown", 0},
		"unready from overload":    {unready, busy, "known", "empty", 3},
		"unready and silent":       {unready, nil, "unknown", "empty", 0},
		"terminating and draining": {terminating, busy, "known", "empty", 3},
		"terminating and silent":   {terminating, nil, "empty", "empty", 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.serve(1, test.answer)
				r.pods(test.phase)
				w := r.open(allSignals())
				w.read()
				sample := w.next()
				wantStatus(t, sample.Queue.Status, test.queue, "")
				wantStatus(t, sample.Memory.Status, test.memory, "")
				wantNear(t, "waiting", sample.Queue.Waiting, test.waiting)
				if sample.Fleet != nil {
					t.Error("the source counted the fleet although Kubernetes does")
				}
			})
		})
	}
}

func TestSilentPodHoldsAndIsThenLeftOut(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{waiting: 4, cache: 0.9}.page(), nil)
		w := r.open(allSignals(), metadata{"unknownHold": "30s", "protectBusyPods": "true"})
		w.read()
		sample := w.after(29 * time.Second)
		wantQueue(t, sample, "partial", 4, 0)
		wantStatus(t, sample.Queue.Status, "partial", "pod pod-2: connection refused")
		wantStatus(t, sample.Load.Status, "partial", "pod-2")
		wantStatus(t, sample.Latency.Status, "unknown", "pod-2")
		wantStatus(t, sample.Memory.Status, "partial", "pod-2")
		wantNear(t, "the lower bound of memory", sample.Memory.Used, 0.45)

		sample = w.next()
		wantQueue(t, sample, "known", 4, 0)
		wantNear(t, "memory", sample.Memory.Used, 0.9)
		wantWarning(t, sample, "left out after unknownHold: pod pod-2")

		r.serve(2, vllm{waiting: 1}.page())
		if sample = w.next(); len(sample.Warnings) > 0 {
			t.Errorf("warnings outlived the fault: %q", sample.Warnings)
		}
		wantQueue(t, sample, "known", 5, 0)
		r.serve(2, nil)
		wantQueue(t, w.next(), "partial", 4, 0)
	})
}

func TestOutageNeverBecomesAnEmptyQueue(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil, nil)
		w := r.open(metadata{"unknownHold": "5s"})
		wantStatus(t, w.after(time.Minute).Queue.Status, "unknown", "2 pods give no reading")

		// An idle pod on its way out says nothing about those that should be serving.
		r.serve(3, vllm{}.page())
		r.pods(ready, ready, terminating)
		wantQueue(t, w.after(time.Minute), "partial", 0, 0)
	})
}

func TestRollingUpdateIsNoFault(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{running: 2, fast: 500}.page())
		w := r.open(allSignals())
		w.read()
		for _, step := range []func(){
			func() { r.pods(ready, starting) },
			func() { r.serve(2, vllm{running: 1, fast: 40}.page()); r.pods(ready, ready) },
			func() { r.pods(terminating, ready) },
			func() { r.serve(1, vllm{fast: 502}.page()) },
			func() { r.serve(1, nil) },
			func() { r.pods(gone, ready) },
		} {
			step()
			wantStatus(t, w.read().Queue.Status, "known", "")
			wantStatus(t, w.next().Queue.Status, "known", "")
		}
		wantQueue(t, w.next(), "known", 0, 1)
		wantNear(t, "completed", w.completed, 2)
		if members := w.reader.(*reader).members.All(); len(members) != 1 {
			t.Errorf("%d pods are remembered, want 1", len(members))
		}
	})
}

func TestNewPodAtAnOldAddressStartsAfresh(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{fast: 10}.page())
		w := r.open()
		w.read()
		r.serve(1, vllm{fast: 900}.page())
		r.fleet.Pods = []signal.Pod{{Name: "other", IP: ip(1), Phase: ready}}
		w.read()
		wantQueue(t, w.after(3*time.Second), "known", 0, 0)
		wantNear(t, "completed", w.completed, 0)
	})
}

func TestPodsCannotBeListed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		w := r.open(allSignals(), metadata{"unknownHold": "5s"})
		sample := w.read()
		for _, status := range []signal.Status{sample.Queue.Status, sample.Latency.Status, sample.Memory.Status} {
			wantStatus(t, status, "unknown", "set podAddresses")
		}
		r.ready(vllm{waiting: 7}.page())
		wantQueue(t, w.read(), "known", 7, 0)

		r.fleet = signal.Fleet{Status: signal.Failed("the API server is away")}
		r.serve(1, vllm{waiting: 30}.page())
		sample = w.after(time.Minute)
		wantQueue(t, sample, "partial", 30, 0)
		wantStatus(t, sample.Queue.Status, "partial", "the API server is away")

		r.pods(ready)
		wantQueue(t, w.next(), "known", 30, 0)
		r.fleet.Pods = append(r.fleet.Pods, signal.Pod{Name: "lost", Phase: ready})
		wantStatus(t, w.next().Queue.Status, "partial", "lost has no IP")
	})
}

func TestRefusedAddressIsNotDialled(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.pods(ready)
		r.fleet.Pods[0].IP = netip.MustParseAddr("127.9.0.1")
		wantStatus(t, r.open().read().Queue.Status, "unknown", "--allow-hosts")
		if len(r.dialled) > 0 {
			t.Errorf("dialled %v", r.dialled)
		}
	})
}

func wantFleet(t *testing.T, fleet *signal.Fleet, want string) {
	t.Helper()
	if got := fmt.Sprintf("%s %d wanted %d ready %d terminating", fleet.State, fleet.Wanted, fleet.Ready, fleet.Terminating); got != want {
		t.Fatalf("got fleet %s, want %s", got, want)
	}
}

func TestAddressesFollowDNS(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.serve(1, vllm{waiting: 1}.page())
		r.serve(2, vllm{waiting: 2}.page())
		r.name("model", 1, 2, 3)
		w := r.open(metadata{"podAddresses": "model, 127.0.0.1:8000"})
		sample := w.read()
		wantQueue(t, sample, "partial", 3, 0)
		wantFleet(t, sample.Fleet, "known 3 wanted 2 ready 0 terminating")

		// Pod 2 fails its readiness probe, and still has work.
		r.name("model", 1)
		sample = w.after(5 * time.Second)
		wantQueue(t, sample, "known", 3, 0)
		wantFleet(t, sample.Fleet, "known 1 wanted 1 ready 1 terminating")
		r.serve(2, vllm{}.page())
		wantFleet(t, w.after(2*time.Second).Fleet, "known 1 wanted 1 ready 0 terminating")

		r.serve(4, vllm{waiting: 4}.page())
		r.name("model", 1, 4)
		for range 5 {
			wantStatus(t, w.next().Queue.Status, "known", "")
		}
		r.breakDNS(errors.New("timeout"))
		sample = w.after(5 * time.Second)
		wantQueue(t, sample, "partial", 5, 0)
		wantStatus(t, sample.Queue.Status, "partial", "DNS lookup of model failed")
		r.breakDNS(nil)
		wantQueue(t, w.after(2*time.Second), "known", 5, 0)
	})
}

func TestNameWithoutAddresses(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		alone := metadata{"podAddresses": "model", "unknownHold": "5s"}
		sample := r.open(alone).after(time.Minute)
		wantStatus(t, sample.Queue.Status, "unknown", "model has no address")
		wantStatus(t, sample.Fleet.Status, "unknown", "model has no address")

		w := r.open(alone, metadata{"queueSource": "redis,pods", "redisURL": "127.0.0.1:6379", "redisQueue": "jobs"})
		sample = w.read()
		wantQueue(t, sample, "empty", 0, 0)
		wantWarning(t, sample, "model has no address")
		wantFleet(t, sample.Fleet, "known 0 wanted 0 ready 0 terminating")

		r.pods(ready)
		wantStatus(t, w.next().Queue.Status, "unknown", "model has no address")

		r.pods()
		r.breakDNS(errors.New("timeout"))
		wantStatus(t, w.after(5*time.Second).Queue.Status, "unknown", "DNS lookup")
	})
}

func TestAddressesTakePhasesFromKubernetes(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.pods()
		w := r.open(metadata{"podAddresses": "127.0.0.1,127.0.0.2", "protectBusyPods": "true"})
		wantQueue(t, w.read(), "empty", 0, 0)
		r.serve(1, vllm{running: 2}.page())
		r.pods(ready, starting)
		sample := w.next()
		wantQueue(t, sample, "known", 0, 2)
		wantNear(t, "the load of pod-1", sample.Load.ByPod["pod-1"], 2)
	})
}

func TestLoadByPod(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{waiting: 1, running: 2}.page(), vllm{}.page(), vllm{running: 1}.page())
		load := r.open(metadata{"protectBusyPods": "true"}).read().Load
		if want := map[string]float64{"pod-1": 3, "pod-2": 0, "pod-3": 1}; load.State != signal.Known || !maps.Equal(load.ByPod, want) {
			t.Errorf("got %+v, want %v", load, want)
		}

		r.fleet = signal.Fleet{Status: signal.Nothing("no Kubernetes access")}
		sample := r.open(metadata{"protectBusyPods": "true", "podAddresses": "127.0.0.1"}).read()
		wantStatus(t, sample.Load.Status, "empty", "")
		wantWarning(t, sample, "cannot match podAddresses to pods")
	})
}
