package pods

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

// engine is what every preset with a counter of steps can show.
type engine struct{ waiting, running, steps int }

var enginePages = map[string]string{
	"tgi":      "tgi_queue_size %d\ntgi_batch_current_size %d\ntgi_batch_inference_count %d\n",
	"vllm":     "vllm:num_requests_waiting %d\nvllm:num_requests_running %d\nvllm:generation_tokens_total %d\n",
	"llamacpp": "llamacpp:requests_deferred %d\nllamacpp:requests_processing %d\nllamacpp:n_decode_total %d\n",
	"sglang": "sglang:num_queue_reqs %d\nsglang:num_running_reqs %d\n" +
		"sglang:realtime_tokens_total{mode=\"decode\"} %d\n",
	"triton": "nv_trt_llm_request_metrics{request_type=\"waiting\"} %d\n" +
		"nv_trt_llm_request_metrics{request_type=\"scheduled\"} %d\n" +
		"nv_trt_llm_general_metrics{general_type=\"iteration_counter\"} %d\n",
}

// show serves one engine from each pod, and reads a second later.
func (w *workload) show(server string, engines ...engine) source.Sample {
	answers := make([]behaviour, len(engines))
	for i, e := range engines {
		answers[i] = page(fmt.Sprintf(enginePages[server], e.waiting, e.running, e.steps))
	}
	w.ready(answers...)
	return w.next()
}

func forEachEngine(t *testing.T, test func(t *testing.T, w *workload, server string)) {
	for server := range enginePages {
		t.Run(server, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) { test(t, r.open(metadata{"podServer": server}), server) })
		})
	}
}

func TestHungPodIsNamedAndBuysNothing(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *workload, server string) {
		var sample source.Sample
		for second := range 150 {
			live := engine{running: 4, steps: 1000 + 30*second}
			sample = w.show(server, live, engine{waiting: 2 * second, running: 4, steps: 1000}, live)
			if q := sample.Queue; q.Waiting > 2*(pausedAfter.Seconds()+1) || q.Running < 12 && second < 119 {
				t.Fatalf("second %d: %+v", second, q)
			}
		}
		wantQueue(t, sample, "known", 0, 8)
		wantNear(t, "stranded", sample.Queue.Stranded, 302)
		wantWarning(t, sample, "pod pod-2 looks hung")
		wantWarning(t, sample, "100 or more requests")

		recovered := engine{waiting: 90, running: 4, steps: 9000}
		sample = w.show(server, recovered, recovered, recovered)
		wantQueue(t, sample, "known", 270, 12)
		if sample.Queue.Stranded > 0 || len(sample.Warnings) > 0 {
			t.Errorf("after a step: %+v", sample)
		}
	})
}

func TestAPodWhoseGaugesFreezeIsHungWhileOthersServe(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *workload, server string) {
		var sample source.Sample
		for second := range 150 {
			sample = w.show(server, engine{running: 4, steps: 1000 + 30*second}, engine{running: 4, steps: 1000})
		}
		wantQueue(t, sample, "known", 0, 4)
		wantWarning(t, sample, "pod pod-2 looks hung")
	})
}

// showTritons serves three plain Triton pods, whose requests each run for a time. The second has finished none
// since the first second, and gains two pending ones every second.
func (w *workload) showTritons(second int, runs time.Duration) source.Sample {
	done := 100 + int(time.Duration(second)*time.Second/runs)
	live := page(triton("a", 0, done, time.Duration(done)*runs, 0))
	w.ready(live, page(triton("a", 2*second, 100, 100*runs, 0)), live)
	return w.next()
}

func TestPlainTritonThatFinishesNothingIsHungBesideOthers(t *testing.T) {
	for _, runs := range []time.Duration{100 * time.Millisecond, 2 * time.Second, 8 * time.Second} {
		simulate(t, func(t *testing.T, r *rig) {
			w := r.open(metadata{"podServer": "triton"})
			var sample source.Sample
			for second := range 150 {
				sample = w.showTritons(second, runs)
				isEvident := time.Duration(second)*time.Second > max(pausedAfter, outpacedAfter*runs)+runs
				if isEvident && sample.Queue.Waiting > 0 {
					t.Fatalf("requests of %s, second %d: %+v", runs, second, sample.Queue)
				}
			}
			wantNear(t, "stranded", sample.Queue.Stranded, 298)
			wantWarning(t, sample, "pod pod-2 looks hung")
		})
	}
}

func TestPlainTritonWithLongRequestsIsBelieved(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		w := r.open(metadata{"podServer": "triton"})
		for second := range 400 {
			if sample := w.showTritons(second, 3*time.Minute); sample.Queue.Stranded > 0 || len(sample.Warnings) > 0 {
				t.Fatalf("second %d: %+v", second, sample)
			}
		}
	})
}

func TestOnlyPodIsBelievedUntilItIsHung(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *workload, server string) {
		for second := range 119 {
			wantQueue(t, w.show(server, engine{waiting: second, running: 1, steps: 50}), "known", float64(second), 1)
		}
		sample := w.after(5 * time.Second)
		wantQueue(t, sample, "known", 0, 0)
		wantNear(t, "stranded", sample.Queue.Stranded, 119)
	})
}

func TestFirstStepMayTakeLong(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		w := r.open(metadata{"podServer": "tgi"})
		w.show("tgi", engine{running: 1})
		w.show("tgi", engine{waiting: 9, running: 1})
		wantQueue(t, w.after(firstStepLimit-time.Minute), "known", 9, 1)
		wantWarning(t, w.after(2*time.Minute), "looks hung")
	})
}

// Nothing completes here, and the queues only grow. The second pod also pauses for slow prompt batches,
// and only what arrives there during one may be set aside.
func TestLivePodsWorkIsNeverStranded(t *testing.T) {
	for seed := range uint64(2) {
		forEachEngine(t, func(t *testing.T, w *workload, server string) {
			random := rand.New(rand.NewPCG(seed, 0))
			steady, pausing := engine{running: 1, steps: 1}, engine{running: 2, steps: 1}
			var pauseLeft, arrivedInPause int
			for second := range 400 {
				steady.waiting += random.IntN(3)
				steady.steps += 1 + random.IntN(40)
				arrivals := random.IntN(3)
				pausing.waiting += arrivals
				arrivedInPause += arrivals
				pauseLeft--
				if pauseLeft < 0 {
					pausing.steps++
					pauseLeft, arrivedInPause = random.IntN(2)*random.IntN(110), 0
				}
				sample := w.show(server, steady, pausing)
				q := sample.Queue
				setAside := float64(steady.waiting+pausing.waiting) - q.Waiting
				onlyLateArrivals := q.Stranded == setAside && setAside <= float64(arrivedInPause)
				if len(sample.Warnings) > 0 || q.Running != 3 || !onlyLateArrivals {
					t.Fatalf("seed %d, second %d: %+v from %+v and %+v", seed, second, sample, steady, pausing)
				}
			}
		})
	}
}
