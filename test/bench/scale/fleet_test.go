//go:build e2e

package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// With the start and the warm-up, fleetDuration covers the peak of memory, which comes within three minutes.
	fleetDuration         = 2 * time.Minute
	workloadsPerNamespace = 50
	latencyTarget         = 2 * time.Minute
	// One workload in backlogEvery always has backlog tasks waiting, so that no constant answer is right.
	backlogEvery, backlog = 25, 120
	// scrapeEvery is the interval of the chart's ServiceMonitor.
	scrapeEvery = 15 * time.Second
	// fleetWarmUp follows the first answers. By its end every queue has finished a task.
	fleetWarmUp = meanTask * 3 / 2
	// A restart must be over within recoveryTarget. The benchmark gives up after recoveryLimit.
	recoveryTarget, recoveryLimit = 30 * time.Second, 2 * time.Minute
	// apiOutage, with the API server's own start, is long enough for every watch to fail and back off.
	apiOutage = 10 * time.Second
)

// Steady arrivals keep 1.5 workers busy, and seldom leave more than a task or two waiting.
const mostSteadyReplicas = 8

// 120 tasks of at least 10 s need 10 workers to end within 2 minutes, and cannot use more than one each.
var backlogAnswers = span{10, backlog + podsEach}

// fleet is Celery workloads with learned sizing, and the inferscale that serves them at present.
type fleet struct {
	// workloads has the busy ones, in the order of celery's queues, and then the sleepers.
	workloads, sleepers []*workload
	namespaces          int
	kubernetes          kubernetes
	celery              *celery
	// ownWatches is how many watches the API server has without inferscale.
	ownWatches float64
	// grown has the workloads that were given one more replica.
	grown map[*workload]bool

	b      *testing.B
	scaler *rig.Scaler
	keda   *keda
}

func benchmarkFleet(b *testing.B) {
	f := startFleet(b, *workloadCount, 0)
	var before observation
	if chosen("fleet") {
		before = f.measureBaseline(b, "Fleet", fleetDuration)
	}
	f.serve(b, startScaler)
	if chosen("fleet") {
		s := section("Fleet")
		seen := f.measure(s, fleetDuration)
		f.reportService(s, seen, 12)
		if *baseline != "" {
			s.aimAt("CPU, over the baseline's", seen.cores/before.cores, 0.45, 1.1, times)
			s.aimAt("Peak memory, likewise", seen.peakMiB/before.peakMiB, 0.55, 1.1, times)
		}
	}
	if chosen("starved") {
		f.starve("Starved")
	}
	if chosen("restart") {
		s := section("Restart")
		f.restartScaler(s)
		f.restartAPIServer(s)
		s.figure("Peak memory through both", "%.0f MiB", usageOf(b, f.scaler.PID()).peakMiB)
	}
}

func startFleet(b *testing.B, busy, asleep int) *fleet {
	f := &fleet{kubernetes: newKubernetes(b), grown: map[*workload]bool{}}
	var queues []*celeryQueue
	for i := range busy {
		w, waiting := f.add("worker", i), 0
		w.rightAnswers = func() span {
			_, running := f.celery.recent(i)
			return span{running.least, mostSteadyReplicas}
		}
		if i%backlogEvery == 1 {
			waiting = backlog
			w.rightAnswers = func() span { return backlogAnswers }
		}
		queues = append(queues, newCeleryQueue(w, waiting))
	}
	for i := range asleep {
		w := f.add("sleeper", i)
		w.pods = 0
		w.rightAnswers = func() span {
			if f.celery.wasSentTo(w) {
				return span{0, 1}
			}
			return exactly(0)
		}
	}
	f.sleepers = f.workloads[busy:]
	progress("creating %d workloads in %d namespaces", len(f.workloads), f.namespaces)
	f.kubernetes.deploy(b, f.workloads)
	f.ownWatches = f.kubernetes.watches(b)
	f.celery = startCelery(b, startRedis(b), queues, f.sleepers)
	return f
}

func (f *fleet) add(kind string, number int) *workload {
	if number%workloadsPerNamespace == 0 {
		f.namespaces++
	}
	name := fmt.Sprint(kind, "-", number)
	w := newWorkload(fmt.Sprint(kind, "s-", number/workloadsPerNamespace), name, map[string]string{
		"queueSource": "redis", "latencyTarget": latencyTarget.String(),
		"redisURL": "redis://" + redisAddress(), "redisLayout": "celery", "redisQueue": name,
	})
	f.workloads = append(f.workloads, w)
	return w
}

// serve runs an inferscale, with KEDA's calls, until b ends.
func (f *fleet) serve(b *testing.B, start func(b *testing.B, values string) *rig.Scaler) {
	progress("starting inferscale")
	started := time.Now()
	f.b, f.scaler = b, start(b, "")
	f.keda = newKEDA(b, f.scaler.GRPC)
	f.keda.operate(b, f.workloads)
	took, err := f.awaitService(started)
	rig.Must(b, err)
	progress("all answered after %.1f s", took.Seconds())
}

// measureBaseline puts the same load on the earlier release, if one was named.
func (f *fleet) measureBaseline(b *testing.B, s section, length time.Duration) (seen observation) {
	if *baseline == "" {
		return seen
	}
	ran := b.Run("baseline", func(b *testing.B) {
		f.serve(b, startBaseline)
		seen = f.measure(s+", baseline", length)
	})
	if !ran {
		b.FailNow()
	}
	return seen
}

func (f *fleet) measure(s section, length time.Duration) observation {
	length = cmp.Or(*duration, length)
	progress("warming up for %s, and measuring for %s", fleetWarmUp, length)
	var (
		scrapes  tally
		memory   []string
		scraping sync.WaitGroup
	)
	ctx, stop := context.WithCancel(f.b.Context())
	defer stop()
	scraping.Go(func() {
		repeat(ctx, scrapeEvery, func() {
			residentMiB, err := f.scrape()
			scrapes.add(err)
			memory = append(memory, fmt.Sprintf("%.0f", residentMiB))
		})
	})
	time.Sleep(fleetWarmUp)
	finishedBefore, beatsBefore := f.celery.totals()
	began, writesBefore := time.Now(), f.kubernetes.ownWrites(f.b)
	seen := observe(f.b, f.scaler, f.keda, f.workloads, length)
	finished, beats := f.celery.totals()
	elapsed := time.Since(began).Seconds()
	seen.ownWrites = (f.kubernetes.ownWrites(f.b) - writesBefore) / elapsed
	stop()
	scraping.Wait()
	seen.scrapes = scrapes.take()

	s.figure("Load", "%d workloads in %d namespaces; %.0f tasks and %.0f heartbeats a second", len(f.workloads),
		f.namespaces, float64(finished-finishedBefore)/elapsed, float64(beats-beatsBefore)/elapsed)
	s.figure("CPU; peak memory; `GetMetrics` p99 over a constant server's", "%.2f cores; %.0f MiB; %.1f times",
		seen.cores, seen.peakMiB, seen.call/seen.constantCall)
	s.figure("Resident memory, every "+scrapeEvery.String(), "%s MiB", strings.Join(memory, ", "))
	if len(f.sleepers) > 0 {
		seen.wakes = f.timeWakes()
		s.figure("Time to wake: median; slowest", "%.2f s; %.2f s", seen.wakes.median, seen.wakes.slowest)
	}
	return seen
}

// reportService adds the targets that every fleet has.
func (f *fleet) reportService(s section, seen observation, slowestCalls float64) {
	seen.reportService(s, slowestCalls)
	s.atMost("Watches a namespace", (f.kubernetes.watches(f.b)-f.ownWatches)/float64(f.namespaces), 3, average)
	s.under("Writes a second, to ConfigMaps and Leases", seen.ownWrites, 5, average)
	s.atLeast("Open streams", float64(f.keda.streams.Load()), float64(len(f.workloads)), count)
	s.none("Failed or incomplete scrapes of `/metrics`", seen.scrapes)
	if len(f.sleepers) < len(f.workloads) {
		s.none("Busy workloads with a wrong fleet, queue or task length", f.audit())
	}
	if len(f.sleepers) > 0 {
		s.atMost("The slowest wake", seen.wakes.slowest, wakeTarget.Seconds(), seconds)
	}
}

// scrape reads /metrics as Prometheus would, compressed, and checks that it has every workload's answer.
func (f *fleet) scrape() (residentMiB float64, err error) {
	page, err := f.scaler.Get("/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(page, "\nprocess_resident_memory_bytes ")
	value, _, _ := strings.Cut(rest, "\n")
	resident, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return 0, fmt.Errorf("process_resident_memory_bytes: %w", err)
	}
	answers := strings.Count(page, "\ninferscale_desired_replicas{")
	return resident / mebibyte, exactly(len(f.workloads)).check("series of inferscale_desired_replicas", answers)
}

// audit compares what inferscale believes of each workload with the truth.
func (f *fleet) audit() outcome {
	var checks tally
	for i, w := range f.workloads[:len(f.workloads)-len(f.sleepers)] {
		checks.add(w.blame(f.auditWorkload(i)))
		// At full speed the audit would take the CPU that keeps the readings fresh.
		time.Sleep(3 * time.Millisecond)
	}
	return checks.take()
}

func (f *fleet) auditWorkload(index int) error {
	trigger, err := f.keda.inspect(f.b.Context(), f.workloads[index])
	if err != nil {
		return err
	}
	if warnings := trigger.GetDecision().GetWarnings(); len(warnings) > 0 {
		return fmt.Errorf("warnings: %q", warnings)
	}
	if len(trigger.GetSignals()) == 0 || trigger.GetSignals()[0].GetState() != "known" {
		return fmt.Errorf("the queue is not known: %v", trigger.GetSignals())
	}
	queue := trigger.GetSignals()[0]
	waiting, running := f.celery.recent(index)
	taskLength := trigger.GetDecision().GetLearned().GetServiceTime().AsDuration()
	// An estimate from a few tasks is rough.
	taskLengths := span{int(meanTask.Seconds() / 3), int(meanTask.Seconds() * 3)}
	return errors.Join(
		checkFleetOf(trigger, podsEach),
		waiting.check("waiting", int(queue.GetWaiting())),
		running.check("running", int(queue.GetRunning())),
		taskLengths.check("seconds a task", int(taskLength.Seconds())),
	)
}

// restartScaler counts from the start of the new process.
func (f *fleet) restartScaler(s section) {
	progress("restarting inferscale")
	stopping, cancel := context.WithTimeout(f.b.Context(), recoveryTarget)
	defer cancel()
	stopped := time.Now()
	f.scaler.Terminate(stopping)
	s.figure("Shutting down, with every workload saved", "%.1f s", time.Since(stopped).Seconds())
	f.scaler.Kill()
	started := time.Now()
	f.scaler.Restart()
	f.reportRecovery(s, "All answered with fleets known, after inferscale starts", started)
	var memories tally
	for _, w := range f.workloads {
		trigger, err := f.keda.inspect(f.b.Context(), w)
		if since := trigger.GetLearningSinceTime().AsTime(); err == nil && !since.Before(stopped) {
			err = fmt.Errorf("it has learned since %s", since)
		}
		memories.add(w.blame(err))
	}
	s.none("Workloads that came back without their saved state", memories.take())
}

// restartAPIServer counts from the moment when /readyz passes. One workload in each namespace grows just
// then, so that a fleet remembered from before does not pass for known.
func (f *fleet) restartAPIServer(s section) {
	progress("restarting the API server")
	killed := time.Now()
	cluster.RestartAPIServer(f.b, apiOutage)
	ready := time.Now()
	for i := 0; i < len(f.workloads); i += workloadsPerNamespace {
		rig.Must(f.b, f.kubernetes.grow(f.b.Context(), f.workloads[i]))
		f.grown[f.workloads[i]] = true
	}
	f.reportRecovery(s, "All answered with fleets known, after the API server is ready", ready)
	s.figure("The API server's outage, until it was ready", "%.0f s", ready.Sub(killed).Seconds())
}

func (f *fleet) reportRecovery(s section, what string, since time.Time) {
	took, err := f.awaitService(since)
	if err != nil {
		progress("gave up: %v", err)
	}
	s.atMost(what, took.Seconds(), recoveryTarget.Seconds(), seconds)
}

// awaitService returns how long after a moment every workload had its fleet known and an answer. It goes
// through them all, waiting for each, until one more pass finds nothing to wait for.
func (f *fleet) awaitService(since time.Time) (time.Duration, error) {
	var took time.Duration
	for {
		waited := false
		for _, w := range f.workloads {
			err := testkit.Retry(recoveryLimit-time.Since(since), 100*time.Millisecond, func() error {
				err := f.checkServed(w)
				waited = waited || err != nil
				return err
			})
			if err != nil {
				return time.Since(since), w.blame(err)
			}
		}
		if took > 0 && !waited {
			return took, nil
		}
		took = time.Since(since)
	}
}

// checkServed inspects first, so that only KEDA's own calls bring a trigger back.
func (f *fleet) checkServed(w *workload) error {
	replicas := w.pods
	if f.grown[w] {
		replicas++
	}
	if err := f.keda.checkFleet(f.b.Context(), w, replicas); err != nil {
		return err
	}
	_, err := f.keda.answer(f.b.Context(), w)
	return err
}
