package workload_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/workload"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

var writeSample = flag.Bool("write-sample", false, "write the sample of a new version of the saved state")

const (
	savedInterval = 5 * time.Second
	savedPassword = "hunter2-hunter2"
)

// faultyStore keeps entries in memory, and fails on demand.
type faultyStore struct {
	mu      sync.Mutex
	entries state.Entries
	failure error
	writes  int
}

func (s *faultyStore) Load(context.Context) (state.Entries, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.entries), s.failure
}

func (s *faultyStore) Save(_ context.Context, _ string, entries state.Entries) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	if s.failure != nil {
		return s.failure
	}
	maps.Copy(s.entries, entries)
	maps.DeleteFunc(s.entries, func(_ string, entry []byte) bool { return entry == nil })
	return nil
}

func (s *faultyStore) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *faultyStore) workerEntry() (entry []byte) {
	s.change(func() { entry = s.entries[state.Key("ml", "worker")] })
	return entry
}

func workerRef(keys ...string) workload.Ref {
	metadata := map[string]string{
		"queueSource": "redis", "redisURL": "redis://queue.test:6379", "redisPasswordFromEnv": savedPassword,
		"redisLayout": "bullmq", "redisQueue": "renders", "latencyTarget": "2m",
	}
	for pair := range slices.Chunk(keys, 2) {
		metadata[pair[0]] = pair[1]
	}
	return workload.Ref{Namespace: "ml", Name: "worker", Metadata: metadata}
}

func modelRef() workload.Ref {
	return workload.Ref{Namespace: "ml", Name: "model", Metadata: map[string]string{
		"queueSource": "pods", "podServer": "vllm", "firstTokenTarget": "2s", "perTokenTarget": "100ms",
	}}
}

// finishing is four pods that end one job at each sample.
func finishing(length time.Duration) source.Sample {
	return source.Sample{
		Queue: signal.Queue{Status: signal.OK(), Running: 4, Completed: 1, SeesRunning: true, SeesCompleted: true},
		Jobs:  signal.Jobs{Timed: true, Finished: []signal.Job{{Wait: time.Second, Run: length, Count: 1}}},
	}
}

func idle() source.Sample {
	return source.Sample{
		Queue: signal.Queue{Status: signal.OK(), SeesRunning: true, SeesCompleted: true}, Jobs: signal.Jobs{Timed: true},
	}
}

func serving() source.Sample {
	engines := make([]signal.Engine, 4)
	for i := range engines {
		engines[i] = signal.Engine{Name: fmt.Sprint("pod-", i), Running: 16, CacheUse: 0.3, EngineWork: signal.EngineWork{
			Elapsed: savedInterval, Started: 10, Completed: 10, FirstTokenTime: 3 * time.Second,
			PromptTokens: 10_000, OutputTokens: 2000, TokenGaps: 1990, TokenGapTime: 77 * time.Second,
			FirstToken: []signal.Bucket{{Above: 250 * time.Millisecond, AtMost: 500 * time.Millisecond, Count: 10}},
			PerToken:   []signal.Bucket{{Above: 25 * time.Millisecond, AtMost: 50 * time.Millisecond, Count: 10}},
		}}
	}
	return source.Sample{
		Queue:   signal.Queue{Status: signal.OK(), Running: 64, SeesRunning: true},
		Engines: signal.Engines{Status: signal.OK(), Pods: engines},
	}
}

func fleetOfTemplate(replicas int, template uint32) signal.Fleet {
	fleet := signal.Fleet{Status: signal.OK(), Wanted: replicas, Ready: replicas}
	for i := range replicas {
		fleet.Pods = append(fleet.Pods, signal.Pod{
			Name: fmt.Sprint("pod-", i), Phase: signal.PodReady, Template: template, Grace: time.Hour,
		})
	}
	return fleet
}

// process is one run of inferscale.
type process struct {
	*workloadtest.Registry
	t *testing.T
}

func startProcess(t *testing.T, store state.Store) process {
	p := process{workloadtest.NewWithStore(t, savedInterval, store), t}
	p.SetFleet("ml/worker", fleetOfTemplate(4, 1))
	p.SetFleet("ml/model", fleetOfTemplate(4, 1))
	return p
}

// follow keeps a trigger called, as KEDA's stream does.
func (p process) follow(ref workload.Ref, sample source.Sample) *workload.Trigger {
	p.SetFor(ref, sample)
	trigger := p.Call(ref)
	if _, _, err := trigger.WatchWakes(); err != nil {
		p.t.Fatal(err)
	}
	synctest.Wait()
	return trigger
}

func (p process) shutDown() {
	synctest.Wait()
	p.Close()
	p.SaveState(p.t.Context())
}

// withWorker runs a test after a process has seen jobs of 20 s for an hour, and has shut down.
func withWorker(t *testing.T, test func(t *testing.T, store *faultyStore, began time.Time)) {
	synctest.Test(t, func(t *testing.T) {
		store, began := &faultyStore{entries: state.Entries{}}, time.Now()
		first := startProcess(t, store)
		first.follow(workerRef(), finishing(20*time.Second))
		time.Sleep(time.Hour)
		first.shutDown()
		test(t, store, began)
	})
}

func expectMemory(t *testing.T, trigger *workload.Trigger, since time.Time, leastRequests, mostRequests float64) {
	t.Helper()
	if got := trigger.LearningSince(); !got.Equal(since) {
		t.Errorf("it has learned since %s, want %s", got, since)
	}
	if got := trigger.Workload.History.LastDay().Requests; got < leastRequests || got > mostRequests {
		t.Errorf("the scorecard has %g requests, want %g to %g", got, leastRequests, mostRequests)
	}
}

func expectJobLength(t *testing.T, trigger *workload.Trigger, least, most time.Duration) {
	t.Helper()
	if got := trigger.Latest().Decision.Learned.ServiceTime(); got < least || got > most {
		t.Errorf("a job runs for %s, want %s to %s", got, least, most)
	}
}

func stateWarnings(trigger *workload.Trigger) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(trigger.Latest().Decision.Warnings), func(text string) bool {
		return !strings.Contains(text, "state")
	}), "; ")
}

func TestARestartKeepsTheHistoryAndWhatWasLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.Directory(filepath.Join(t.TempDir(), "new folder"))
		first := startProcess(t, store)
		worker, model := first.follow(workerRef(), finishing(20*time.Second)), first.follow(modelRef(), serving())
		time.Sleep(30 * time.Minute)
		first.SetFor(workerRef(), finishing(3*time.Minute))
		time.Sleep(time.Minute)
		first.shutDown()

		second := startProcess(t, store)
		for _, was := range []*workload.Trigger{worker, model} {
			ref, sample := workerRef(), idle()
			if was == model {
				ref, sample = modelRef(), source.Sample{Queue: idle().Queue, Engines: signal.Engines{Status: signal.OK()}}
			}
			now := second.follow(ref, sample)
			describe := func(w *workload.Workload) string {
				episodes := w.History.Episodes()
				for i := range episodes {
					// The first sample may add to the last.
					episodes[i].End, episodes[i].Changes, episodes[i].To = time.Time{}, 0, 0
				}
				return fmt.Sprint(w.History.LastHour(), w.History.LastDay(), w.History.Points()[:3], episodes)
			}
			if describe(now.Workload) != describe(was.Workload) || was.Workload.History.LastDay().Requests == 0 {
				t.Errorf("%s had\n%s\nand has\n%s", was.Name, describe(was.Workload), describe(now.Workload))
			}
			if total := now.Workload.History.Total(); total.Requests != 0 {
				t.Errorf("the counters of %s start at %+v", was.Name, total)
			}
			learned := func(trigger *workload.Trigger) string {
				text, _, _ := strings.Cut(trigger.Latest().Decision.Learned.Reason(), "; the load")
				return text
			}
			if learned(now) != learned(was) || !now.LearningSince().Equal(was.LearningSince()) {
				t.Errorf("it had learned\n%s\nand knows\n%s", learned(was), learned(now))
			}
		}
		if len(worker.Workload.History.Episodes()) == 0 {
			t.Error("the late jobs made no episode")
		}
	})
}

func TestTheSavedStateHoldsNoSecretOrAddress(t *testing.T) {
	withWorker(t, func(t *testing.T, store *faultyStore, _ time.Time) {
		saved, err := state.Decode(store.workerEntry())
		plain, _ := proto.Marshal(saved)
		if err != nil || bytes.Contains(plain, []byte(savedPassword)) || bytes.Contains(plain, []byte("queue.test")) {
			t.Errorf("saved %v: %v", saved, err)
		}
	})
}

func TestACrashLosesAtMostFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := &faultyStore{entries: state.Entries{}}, time.Now()
		first := startProcess(t, store)
		first.follow(workerRef(), finishing(20*time.Second))
		time.Sleep(time.Hour)
		first.Close()
		expectMemory(t, startProcess(t, store).follow(workerRef(), idle()), began, 660, 722)
		if store.writes > 12 {
			t.Errorf("an hour took %d writes", store.writes)
		}
	})
}

func TestTheTakeoverIsBriefOnlyWhenNothingWasMissed(t *testing.T) {
	for name, c := range map[string]struct {
		away    time.Duration
		keys    []string
		isBrief bool
	}{
		"a handover":     {away: 5 * time.Second, isBrief: true},
		"a crash":        {away: 4 * time.Minute},
		"a week":         {away: 7 * 24 * time.Hour},
		"another target": {away: 5 * time.Second, keys: []string{"latencyTarget", "100s"}},
	} {
		t.Run(name, func(t *testing.T) {
			withWorker(t, func(t *testing.T, store *faultyStore, _ time.Time) {
				time.Sleep(c.away)
				second := startProcess(t, store)
				second.SetFleet("ml/worker", fleetOfTemplate(9, 1))
				trigger := second.follow(workerRef(c.keys...), finishing(20*time.Second))
				isHeld := func() bool {
					d := trigger.Latest().Decision
					return d.Replicas >= 9 && slices.ContainsFunc(d.Holds, func(h guard.Hold) bool { return h.Kind == guard.Takeover })
				}
				time.Sleep(50 * time.Second)
				if !isHeld() {
					t.Fatalf("not held: %q", trigger.Latest().Decision.Reasons())
				}
				time.Sleep(time.Minute)
				if isHeld() == c.isBrief {
					t.Errorf("after 110 s: %q", trigger.Latest().Decision.Reasons())
				}
			})
		})
	}
}

func TestARestartDuringATakeoverDoesNotShortenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faultyStore{entries: state.Entries{}}
		first := startProcess(t, store)
		first.follow(workerRef(), idle())
		time.Sleep(10 * time.Second)
		first.shutDown()
		trigger := startProcess(t, store).follow(workerRef(), idle())
		time.Sleep(130 * time.Second)
		if d := trigger.Latest().Decision; d.Replicas != 4 {
			t.Errorf("%q", d.Reasons())
		}
	})
}

func TestOldStateAndANewTemplateAreAFirstGuess(t *testing.T) {
	for name, c := range map[string]struct {
		away        time.Duration
		template    uint32
		least, most time.Duration
	}{
		"the same pods":  {time.Minute, 1, 20 * time.Second, 25 * time.Second},
		"a new template": {time.Minute, 2, 45 * time.Second, 60 * time.Second},
		"a day later":    {24 * time.Hour, 1, 45 * time.Second, 60 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withWorker(t, func(t *testing.T, store *faultyStore, _ time.Time) {
				time.Sleep(c.away)
				second := startProcess(t, store)
				second.SetFleet("ml/worker", fleetOfTemplate(4, c.template))
				trigger := second.follow(workerRef(), idle())
				expectJobLength(t, trigger, 19*time.Second, 21*time.Second)
				second.SetFor(workerRef(), finishing(time.Minute))
				time.Sleep(2 * time.Minute)
				expectJobLength(t, trigger, c.least, c.most)
			})
		})
	}
}

func TestTheRulesForEditsHoldAcrossARestart(t *testing.T) {
	for name, c := range map[string]struct {
		keys                     []string
		keepsLearned, keepsScore bool
	}{
		"a new password": {[]string{"redisPasswordFromEnv", "other"}, true, true},
		"a new target":   {[]string{"latencyTarget", "5m"}, true, true},
		"another queue":  {[]string{"redisQueue", "other"}, false, true},
		"told to forget": {[]string{"stateGeneration", "1"}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			withWorker(t, func(t *testing.T, store *faultyStore, since time.Time) {
				requests := 721.0
				if !c.keepsLearned {
					since = time.Now()
				}
				if !c.keepsScore {
					requests = 0
				}
				expectMemory(t, startProcess(t, store).follow(workerRef(c.keys...), idle()), since, requests-1, requests+1)
			})
		})
	}
}

func TestAWorkloadForgetsOnceWhenItIsToldTo(t *testing.T) {
	withWorker(t, func(t *testing.T, store *faultyStore, began time.Time) {
		second, told := startProcess(t, store), workerRef("stateGeneration", "1")
		second.SetFor(workerRef(), idle())
		expectMemory(t, second.Call(workerRef()), began, 720, 722)
		time.Sleep(time.Minute)
		forgotAt := time.Now()
		expectMemory(t, second.follow(told, finishing(time.Second)), forgotAt, 0, 2)
		time.Sleep(10 * time.Minute)
		second.shutDown()

		third := startProcess(t, store)
		third.SetFor(told, finishing(time.Second))
		expectMemory(t, third.Call(told), forgotAt, 115, 123)
		for _, ref := range []workload.Ref{workerRef(), told} {
			time.Sleep(5 * time.Minute)
			trigger := third.Call(ref)
			synctest.Wait()
			expectMemory(t, trigger, time.Now(), 0, 2)
		}
	})
}

func TestUnusableStateCostsOneWorkloadsMemoryAndAWarning(t *testing.T) {
	newer, _ := proto.Marshal(&statev1.Entry{Format: "inferscale", Version: state.Version + 1, Workload: make([]byte, 1<<16)})
	for name, c := range map[string]struct {
		spoil   func([]byte) []byte
		warning string
	}{
		"cut short":      {func(entry []byte) []byte { return entry[:len(entry)/2] }, "is damaged"},
		"empty":          {func([]byte) []byte { return []byte{} }, "is damaged"},
		"a changed byte": {func(entry []byte) []byte { entry[len(entry)/2] ^= 4; return entry }, "is damaged"},
		"oversized":      {func(entry []byte) []byte { return append(entry, make([]byte, 1<<16)...) }, "is larger than 32 KiB"},
		"newer":          {func([]byte) []byte { return newer }, "is from a newer release"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, began := &faultyStore{entries: state.Entries{}}, time.Now()
				first := startProcess(t, store)
				first.follow(workerRef(), finishing(20*time.Second))
				first.follow(modelRef(), serving())
				time.Sleep(10 * time.Minute)
				first.shutDown()
				store.entries[state.Key("ml", "worker")] = c.spoil(store.workerEntry())

				second := startProcess(t, store)
				worker, model := second.follow(workerRef(), idle()), second.follow(modelRef(), serving())
				expectMemory(t, worker, time.Now(), 0, 0)
				expectMemory(t, model, began, 4000, 5000)
				if d := worker.Latest().Decision; !strings.Contains(stateWarnings(worker), c.warning) || d.Replicas != 4 {
					t.Errorf("%q with the warnings %q", d.Reasons(), d.Warnings)
				}
				time.Sleep(2 * time.Hour)
				second.shutDown()
				_, err := state.Decode(store.workerEntry())
				isKept := bytes.Equal(store.workerEntry(), newer) && stateWarnings(worker) != ""
				isReplaced := err == nil && stateWarnings(worker) == ""
				if name == "newer" && !isKept || name != "newer" && !isReplaced || stateWarnings(model) != "" {
					t.Errorf("two hours later the entry gives %v, and the warning is %q", err, stateWarnings(worker))
				}
			})
		})
	}
}

func TestAStoreThatIsAwayStopsNothingAndLosesNothing(t *testing.T) {
	withWorker(t, func(t *testing.T, store *faultyStore, began time.Time) {
		store.failure, store.writes = errors.New("away"), 0
		second := startProcess(t, store)
		trigger := second.follow(workerRef(), finishing(20*time.Second))
		time.Sleep(20 * time.Minute)
		store.change(func() {
			if d := trigger.Latest().Decision; d.Fault != "" || d.Replicas < 4 || store.writes > 0 || second.StoreFailures() == 0 {
				t.Errorf("%q after %d writes and %d failures", d.Reasons(), store.writes, second.StoreFailures())
			}
			store.failure = nil
		})
		time.Sleep(time.Minute)
		expectMemory(t, trigger, began.Add(time.Hour), 972, 976)

		store.change(func() { store.failure = errors.New("denied") })
		time.Sleep(20 * time.Minute)
		store.change(func() { store.failure = nil })
		time.Sleep(6 * time.Minute)
		second.Close()
		expectMemory(t, startProcess(t, store).follow(workerRef(), idle()), began.Add(time.Hour), 1220, 1290)
	})
}

func TestALateRestoreKeepsAHoldForLostWork(t *testing.T) {
	for _, losesWork := range []bool{false, true} {
		withWorker(t, func(t *testing.T, store *faultyStore, since time.Time) {
			store.failure = errors.New("away")
			second, ref := startProcess(t, store), workerRef("longestJob", "1h", "scaleDownCooldown", "30s")
			trigger := second.follow(ref, finishing(20*time.Second))
			if losesWork {
				since = time.Now()
				second.SetFor(ref, idle())
			}
			time.Sleep(time.Minute)
			store.change(func() { store.failure = nil })
			time.Sleep(20 * time.Minute)
			expectMemory(t, trigger, since, 721, 1000)
			if d := trigger.Latest().Decision; d.Replicas < 4 {
				t.Errorf("%q", d.Reasons())
			}
		})
	}
}

func TestAHoldForLostWorkOutlastsARestartButNotItsJobsOrPods(t *testing.T) {
	for name, c := range map[string]struct {
		away        time.Duration
		found, want int
	}{
		"a handover":          {time.Second, 4, 4},
		"the pods have gone":  {time.Minute, 0, 0},
		"the jobs have ended": {time.Hour, 4, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, ref := &faultyStore{entries: state.Entries{}}, workerRef("queueTarget", "1", "longestJob", "1h")
			first := startProcess(t, store)
			first.follow(ref, finishing(20*time.Second))
			time.Sleep(10 * time.Minute)
			first.SetFor(ref, idle())
			time.Sleep(10 * time.Second)
			first.shutDown()
			time.Sleep(c.away)
			second := startProcess(t, store)
			second.SetFleet("ml/worker", fleetOfTemplate(c.found, 1))
			trigger := second.follow(ref, idle())
			time.Sleep(20 * time.Minute)
			if d := trigger.Latest().Decision; d.Replicas != c.want {
				t.Errorf("%s: %q", name, d.Reasons())
			}
		})
	}
}

func TestAReplicaThatWasNeverElectedGoesOnFromTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := &faultyStore{entries: state.Entries{}}, time.Now()
		first, second := startProcess(t, store), startProcess(t, store)
		first.follow(workerRef(), finishing(20*time.Second))
		time.Sleep(3 * time.Hour)
		first.shutDown()
		expectMemory(t, second.follow(workerRef(), idle()), began, 2040, 2162)
	})
}

// hangingStore never returns, as a file system may not.
type hangingStore struct {
	state.Store
	release chan struct{}
}

func (s hangingStore) Load(context.Context) (state.Entries, error) {
	<-s.release
	return nil, errors.New("away")
}

func TestAStoreThatHangsHoldsUpNeitherStartNorShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := hangingStore{release: make(chan struct{})}
		defer close(store.release)
		registry := workload.NewRegistry(workload.Options{Store: store, Log: zap.NewNop()})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		registry.OpenState(ctx)
		registry.Close()
		registry.SaveState(ctx)
		if took := time.Since(began); took != time.Second {
			t.Errorf("that took %s", took)
		}
	})
}

func TestADeletedWorkloadsStateGoesAfterTwoWeeks(t *testing.T) {
	withWorker(t, func(t *testing.T, store *faultyStore, began time.Time) {
		second := startProcess(t, store)
		second.SetFor(workerRef(), idle())
		second.Call(workerRef())
		time.Sleep(time.Hour)
		if len(second.Workloads()) > 0 {
			t.Fatal("it has not expired")
		}
		expectMemory(t, second.Call(workerRef()), began, 720, 722)
		time.Sleep(time.Hour)
		second.shutDown()

		for _, isKept := range []bool{true, false} {
			time.Sleep(8 * 24 * time.Hour)
			later := startProcess(t, store)
			store.change(func() { store.writes = 0 })
			time.Sleep(20 * time.Minute)
			later.Close()
			if (store.workerEntry() != nil) != isKept || store.writes > 1 {
				t.Errorf("after %s and %d writes the entry has %d bytes", time.Since(began), store.writes, len(store.workerEntry()))
			}
		}
	})
}

// The files in testdata/state were written by the release that brought their version, and are never written again.
func TestEveryVersionOfTheSavedStateOpens(t *testing.T) {
	if *writeSample {
		synctest.Test(t, func(t *testing.T) {
			directory := fmt.Sprint("testdata/state/v", state.Version)
			if err := os.Mkdir(directory, 0o750); err != nil {
				t.Fatal(err)
			}
			first := startProcess(t, state.Directory(directory))
			first.follow(workerRef(), finishing(3*time.Minute))
			first.follow(modelRef(), serving())
			time.Sleep(time.Minute)
			first.SetFor(workerRef(), finishing(20*time.Second))
			first.follow(workloadtest.BatchRef(), idle())
			time.Sleep(59 * time.Minute)
			first.RunBatch()
			time.Sleep(115 * time.Minute)
			first.shutDown()
		})
	}
	for version := 1; version <= state.Version; version++ {
		synctest.Test(t, func(t *testing.T) {
			directory, began := t.TempDir(), time.Now()
			if err := os.CopyFS(directory, os.DirFS(fmt.Sprint("testdata/state/v", version))); err != nil {
				t.Fatal(err)
			}
			time.Sleep(3 * time.Hour)
			p := startProcess(t, state.Directory(directory))
			worker, model := p.follow(workerRef(), idle()), p.follow(modelRef(), serving())
			expectMemory(t, worker, began, 2160, 2162)
			expectMemory(t, model, began, 86_000, 86_500)
			record := &worker.Workload.History
			episodes := record.Episodes()
			if len(record.Points()) != 19 || len(episodes) == 0 || episodes[0].TooLong < 12 {
				t.Errorf("version %d: %d points, and the episodes %+v", version, len(record.Points()), episodes)
			}
			for trigger, want := range map[*workload.Trigger]string{
				worker: "a request runs for 20s (measured) and may wait 1m37s",
				model:  "a replica can serve 3.0 requests a second of 1000 prompt and 200 output tokens",
			} {
				if got := trigger.Latest().Decision.Learned.Reason(); !strings.HasPrefix(got, want) || stateWarnings(trigger) != "" {
					t.Errorf("version %d: %s has learned %q, with the warnings %q", version, trigger.Name, got, stateWarnings(trigger))
				}
			}
			if version >= 2 {
				expectThirdNight(p, began)
			}
		})
	}
}

// expectThirdNight adds a second batch to the one that the sample has at 01:00.
func expectThirdNight(p process, began time.Time) {
	batch := p.follow(workloadtest.BatchRef(), idle())
	time.Sleep(time.Until(began.Add(25 * time.Hour)))
	p.RunBatch()
	time.Sleep(time.Hour)
	if replicas, _ := batch.Latest().Decision.Outlook.Floor(began.Add(49 * time.Hour)); replicas != 5 {
		p.t.Errorf("%d replicas are planned for the third night", replicas)
	}
}

// spoilField gives one number somewhere in a message a value that inferscale would hardly have saved.
func spoilField(random *rand.Rand, message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	field := fields.Get(random.IntN(fields.Len()))
	number := []float64{0, -1, 1e-300, 3, 1e18, 1e35, math.NaN(), math.Inf(1)}[random.IntN(8)]
	switch {
	case field.IsList() && field.Message() != nil && message.Get(field).List().Len() > 0 && random.IntN(8) > 0:
		list := message.Get(field).List()
		spoilField(random, list.Get(random.IntN(list.Len())).Message())
	case field.IsList():
		message.Clear(field)
	case field.Message() != nil && random.IntN(8) > 0:
		spoilField(random, message.Mutable(field).Message())
	case field.Kind() == protoreflect.DoubleKind:
		message.Set(field, protoreflect.ValueOfFloat64(number))
	case field.Kind() == protoreflect.FloatKind:
		message.Set(field, protoreflect.ValueOfFloat32(float32(number)))
	case field.Kind() == protoreflect.Int64Kind:
		message.Set(field, protoreflect.ValueOfInt64([]int64{0, -1, 3, math.MaxInt64, math.MinInt64}[random.IntN(5)]))
	default:
		message.Clear(field)
	}
}

func TestNoSavedValueBreaksAnAnswerOrShrinksTheFleet(t *testing.T) {
	sample, err := state.Directory("testdata/state/v1").Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random, store := rand.New(rand.NewPCG(seed, 1)), &faultyStore{entries: state.Entries{}}
			for _, key := range slices.Sorted(maps.Keys(sample)) {
				saved, _ := state.Decode(sample[key])
				for range 3 {
					spoilField(random, saved.GetTriggers()[0].ProtoReflect())
				}
				spoilField(random, saved.GetHistory().ProtoReflect())
				store.entries[key], _ = state.Encode(saved, time.Now())
			}
			time.Sleep(3 * time.Hour)
			p := startProcess(t, store)
			triggers := []*workload.Trigger{p.follow(workerRef(), finishing(20*time.Second)), p.follow(modelRef(), serving())}
			for elapsed := time.Duration(0); elapsed < 3*time.Minute; elapsed += savedInterval {
				for _, trigger := range triggers {
					d := trigger.Latest().Decision
					if d.Fault != "" || !d.Active || d.Replicas > 100 || elapsed < time.Minute && d.Replicas < 4 {
						t.Fatalf("seed %d, %s after %s: %q", seed, trigger.Name, elapsed, d.Reasons())
					}
				}
				time.Sleep(savedInterval)
			}
		})
	}
}
