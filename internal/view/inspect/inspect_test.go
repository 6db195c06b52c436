package inspect_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/inspect"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const grpcMessageLimit = 4 << 20

// simulate runs a test in virtual time, with the samples "40", "90" and "broken".
func simulate(t *testing.T, test func(*testing.T, *workloadtest.Registry)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, time.Second)
		r.Set("40", workloadtest.Healthy(40, 0))
		r.Set("90", workloadtest.Healthy(90, 0))
		r.Set("broken", source.Failure("connection refused"))
		test(t, r)
	})
}

func get(t *testing.T, r *workloadtest.Registry, id string) *inferscalev1.Workload {
	t.Helper()
	namespace, name, _ := strings.Cut(id, "/")
	reply, err := inspect.NewService(r).GetWorkload(t.Context(), &inferscalev1.GetWorkloadRequest{Namespace: namespace, Name: name})
	if err != nil {
		t.Fatal(err)
	}
	if encoded, err := proto.Marshal(reply); err != nil || len(encoded) >= grpcMessageLimit {
		t.Fatalf("the reply cannot be sent: %d bytes, error %v", len(encoded), err)
	}
	return reply.GetWorkload()
}

func desired(w *inferscalev1.Workload) string {
	if w.DesiredReplicas == nil {
		return "absent"
	}
	return strconv.Itoa(int(w.GetDesiredReplicas()))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestViewTellsTheDecision(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		r.SetFleet("ml/llm", signal.Fleet{Status: signal.OK(), Wanted: 3, Ready: 2, Starting: 1, Max: 8})
		r.Set("load", workloadtest.Healthy(90, 0))
		r.Call(workloadtest.Ref("ml/llm", "load", workloadtest.AllSignals()...))
		sample := workloadtest.Healthy(30, 10)
		sample.Memory.Status = signal.Nothing("no pod reports memory")
		sample.Queue.Age = 7 * time.Second
		r.Set("load", sample)
		time.Sleep(time.Minute + time.Second/2)

		w := get(t, r, "ml/llm")
		trigger := w.GetTriggers()[0]
		var lines []string
		for _, s := range trigger.GetSignals() {
			lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%s", s.GetName(), s.GetState(), s.GetReading(), s.GetAge().AsDuration(),
				inspect.Vote(s, trigger.GetDecision())))
		}
		equal(t, "signals", strings.Join(lines, "\n"),
			"queue|known|30 waiting, 10 running|7.5s|4 (wins)\nlatency|known|p99 1.5s|500ms|3\ngpuMemory|empty||500ms|abstains")
		equal(t, "desired", desired(w), "9")
		equal(t, "summary", trigger.GetDecision().GetSummary(), "held: the highest vote of the last 5m0s")
		equal(t, "cause", inspect.Why(trigger.GetSignals()[2]), "no pod reports memory")
		facts := fmt.Sprint(inspect.Facts(trigger))
		for _, want := range []string{"9 replicas, active", "3 current, 2 ready, 1 starting, at most 8", "(4m0s more)", "allows 8 of the 9"} {
			if !strings.Contains(facts, want) {
				t.Errorf("%q is not in %s", want, facts)
			}
		}
	})
}

func TestUnknownIsNeverZero(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		r.Call(workloadtest.Ref("ml/llm", "broken"))
		w := get(t, r, "ml/llm")
		trigger := w.GetTriggers()[0]
		queue := trigger.GetSignals()[0]
		if w.DesiredReplicas != nil || trigger.GetDecision().Replicas != nil || queue.Value != nil || queue.Waiting != nil ||
			queue.Vote != nil || trigger.GetChanges()[0].Replicas != nil {
			t.Errorf("a number stands for an unknown: %v", w)
		}
		equal(t, "fault", trigger.GetDecision().GetFault(), "connection refused")
		equal(t, "brief", inspect.Brief(trigger, policy.Queue), "unknown")
		equal(t, "troubled", inspect.Workloads(r)[0].Troubled(), true)
	})
}

func TestLatencyClaimsOnlyWhatBucketsProve(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		for want, latency := range map[string]signal.Latency{
			">1m0s":   {Value: time.Minute, Above: time.Minute, AtMost: signal.Unbounded},
			"<=300ms": {Value: 297 * time.Millisecond, AtMost: 300 * time.Millisecond},
			"~50s":    {Basis: signal.FromCounts, Value: 50 * time.Second, Above: 50 * time.Second, AtMost: 50 * time.Second},
			"1.2s":    {Value: 1200 * time.Millisecond, Above: time.Second, AtMost: 2 * time.Second},
		} {
			sample := workloadtest.Healthy(1, 0)
			sample.Latency, sample.Latency.Status = latency, signal.OK()
			r.Set(want, sample)
			r.Call(workloadtest.Ref("ml/"+want, want, workloadtest.AllSignals()...))
			equal(t, "p99", inspect.Brief(get(t, r, "ml/"+want).GetTriggers()[0], policy.Latency), want)
		}
	})
}

func TestDesiredReplicas(t *testing.T) {
	asleep := []string{"activationQueueDepth", "50"}
	for name, c := range map[string]struct {
		samples, keys []string
		current       int
		want, lead    string
	}{
		"the highest trigger wins":             {samples: []string{"90", "40"}, want: "9", lead: "90"},
		"a broken trigger lets growth through": {samples: []string{"broken", "90"}, current: 5, want: "9", lead: "90"},
		"a broken trigger blocks shrinking":    {samples: []string{"broken", "40"}, current: 5, want: "absent", lead: "broken"},
		"a sleeping workload stays at zero":    {samples: []string{"40"}, keys: asleep, want: "0", lead: "40"},
		"enough work wakes it":                 {samples: []string{"90"}, keys: asleep, want: "9", lead: "90"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *workloadtest.Registry) {
				r.SetFleet("ml/llm", signal.Fleet{Status: signal.OK(), Wanted: c.current, Ready: c.current})
				for _, sample := range c.samples {
					r.Call(workloadtest.Ref("ml/llm", sample, c.keys...))
					time.Sleep(time.Second)
				}
				w := get(t, r, "ml/llm")
				equal(t, "desired", desired(w), c.want)
				equal(t, "lead", w.GetTriggers()[inspect.Lead(w)].GetMetadata()["queueQuery"], c.lead)
			})
		})
	}
}

func TestAnEditSupersedesTheOldTriggerUntilItIsUndone(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		for _, step := range []struct{ sample, want string }{{"90", "9"}, {"broken", "absent"}, {"40", "4"}, {"90", "9"}} {
			for range 3 {
				r.Call(workloadtest.Ref("ml/llm", step.sample))
				time.Sleep(30 * time.Second)
			}
			w := get(t, r, "ml/llm")
			equal(t, "desired after an edit to "+step.sample, desired(w), step.want)
			equal(t, "troubled", inspect.Workloads(r)[0].Troubled(), step.sample == "broken")
			for i, trigger := range w.GetTriggers() {
				equal(t, "superseded", trigger.GetSuperseded(), i > 0)
			}
		}
	})
}

func TestACallerCannotOutvoteTheWorkloadsFile(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		if _, err := r.Pin(workloadtest.Ref("ml/llm", "40")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Minute)
		r.Call(workloadtest.Ref("ml/llm", "90"))
		w := get(t, r, "ml/llm")
		equal(t, "desired", desired(w), "4")
		equal(t, "triggers", len(w.GetTriggers()), 2)
		equal(t, "origin", inspect.Origin(w.GetTriggers()[inspect.Lead(w)], time.Now()), "from the workloads file")
	})
}

func TestLookingDoesNotKeepATriggerAlive(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		r.Call(workloadtest.Ref("ml/llm", "40"))
		for range 9 {
			time.Sleep(time.Minute)
			get(t, r, "ml/llm")
		}
		time.Sleep(2 * time.Minute)
		equal(t, "workloads", len(r.Workloads()), 0)
	})
}

func TestUnknownNames(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		r.Call(workloadtest.Ref("ml/whisper", "40"))
		for id, want := range map[string]string{
			"ml/wisper": `did you mean "ml/whisper"?`, "default/whisper": `did you mean "ml/whisper"?`,
			"ml/llm": inspect.WhyAbsent, "/": inspect.WhyAbsent, "ml/" + strings.Repeat("x", 1<<19): inspect.WhyAbsent,
		} {
			namespace, name, _ := strings.Cut(id, "/")
			_, err := inspect.NewService(r).GetWorkload(t.Context(), &inferscalev1.GetWorkloadRequest{Namespace: namespace, Name: name})
			if status.Code(err) != codes.NotFound || !strings.Contains(err.Error(), want) || len(err.Error()) > 1000 {
				t.Errorf("%.20s: got %.1000v, want NotFound with %q", id, err, want)
			}
		}
		equal(t, "workloads", len(r.Workloads()), 1)
	})
}

func TestTenThousandWorkloadsComeInPagesThatFit(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		r.Set("broken", source.Failure("%s", strings.Repeat("a long cause ", 10)))
		var want, got []string
		for i := range 10_000 {
			want = append(want, fmt.Sprintf("team-%d/model-%04d", i/1000, i))
			r.Call(workloadtest.Ref(want[i], "broken"))
		}
		for request := new(inferscalev1.ListWorkloadsRequest); ; {
			page, err := inspect.NewService(r).ListWorkloads(t.Context(), request)
			if err != nil || proto.Size(page) >= grpcMessageLimit {
				t.Fatalf("a page of %d bytes, error %v", proto.Size(page), err)
			}
			for _, w := range page.GetWorkloads() {
				got = append(got, w.GetNamespace()+"/"+w.GetName())
			}
			// One that appears before the cursor must not shift the later pages.
			r.Call(workloadtest.Ref(fmt.Sprintf("a/%d", len(got)), "40"))
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %d workloads, want each of %d once and in order", len(got), len(want))
		}
	})
}

func TestListFiltersAndChecksItsRequest(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		for _, id := range []string{"a/x", "b/x", "b/y", "c/x"} {
			r.Call(workloadtest.Ref(id, "40"))
		}
		service, request := inspect.NewService(r), &inferscalev1.ListWorkloadsRequest{Namespace: "b", PageSize: 1}
		for _, want := range []string{"b/x", "b/y"} {
			page, err := service.ListWorkloads(t.Context(), request)
			if err != nil || len(page.GetWorkloads()) != 1 {
				t.Fatal(page, err)
			}
			equal(t, "workload", page.GetWorkloads()[0].GetNamespace()+"/"+page.GetWorkloads()[0].GetName(), want)
			request.PageToken = page.GetNextPageToken()
		}
		equal(t, "last token", request.GetPageToken(), "")
		for _, bad := range []*inferscalev1.ListWorkloadsRequest{{PageSize: -1}, {PageToken: "?"}, {PageToken: "YWJj"}} {
			_, err := service.ListWorkloads(t.Context(), bad)
			equal(t, bad.String(), status.Code(err), codes.InvalidArgument)
		}
	})
}

func TestOneHugeWorkloadStillFitsInAReply(t *testing.T) {
	simulate(t, func(t *testing.T, r *workloadtest.Registry) {
		const triggers = 600
		r.Set("broken", source.Failure("\xff%s", strings.Repeat("é", 30_000)))
		for i := range triggers {
			r.Call(workloadtest.Ref("ml/llm", "broken", "queueTarget", strconv.Itoa(i+1)))
		}
		w := get(t, r, "ml/llm")
		equal(t, "triggers shown and omitted", len(w.GetTriggers())+int(w.GetOmittedTriggers()), triggers)
	})
}
