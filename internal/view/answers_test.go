package view_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/inspect"
	"github.com/inferscale/inferscale/internal/view/page"
	"github.com/inferscale/inferscale/internal/workload"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

func fleetOf(replicas int, gpus uint16) signal.Fleet {
	pods := make([]signal.Pod, replicas)
	for i := range pods {
		pods[i] = signal.Pod{Name: fmt.Sprint("pod-", i), Phase: signal.PodReady, GPUs: gpus}
	}
	return signal.Fleet{Status: signal.OK(), Wanted: replicas, Ready: replicas, Pods: pods}
}

// timed is a Redis trigger with a target of a minute, whose every sample ends the given jobs.
func timed(r *workloadtest.Registry, id string, jobs ...signal.Job) workload.Ref {
	namespace, name, _ := strings.Cut(id, "/")
	ref := workload.Ref{Namespace: namespace, Name: name, Metadata: map[string]string{
		"queueSource": "redis", "redisURL": "127.0.0.1:6379", "redisLayout": "bullmq", "redisQueue": name, "latencyTarget": "1m",
	}}
	sample := workloadtest.Healthy(0, 1)
	sample.Queue.SeesCompleted, sample.Jobs = true, signal.Jobs{Timed: true, Finished: jobs}
	r.SetFor(ref, sample)
	return ref
}

func TestTotalsCoverEveryPageAndOnlyWhatIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, 5*time.Second)
		r.Set("one", workloadtest.Healthy(5, 5))
		r.SetFleet("ml/gpus", fleetOf(4, 2))
		r.SetFleet("ml/cpus", fleetOf(1, 0))
		r.SetFleet("ml/shadow", fleetOf(3, 1))
		r.SetFleet("web/other", fleetOf(9, 8))
		r.Call(timed(r, "ml/gpus", signal.Job{Run: time.Second, Count: 9}, signal.Job{Run: time.Hour, Count: 1}))
		r.Call(timed(r, "ml/cpus", signal.Job{Run: time.Second, Count: 30}))
		r.Call(workloadtest.Ref("web/other", "one"))
		if _, err := r.Pin(workloadtest.Ref("ml/shadow", "one", "scaleDownCooldown", "0s")); err != nil {
			t.Fatal(err)
		}
		for i := range 22 {
			r.Call(workloadtest.Ref(fmt.Sprint("ml/uncounted-", i), "one"))
		}
		time.Sleep(3 * time.Minute)
		r.SetFleet("ml/gpus", fleetOf(2, 2))
		time.Sleep(3 * time.Minute)
		synctest.Wait()

		reply, err := inspect.NewService(r).ListWorkloads(t.Context(), &inferscalev1.ListWorkloadsRequest{Namespace: "ml", PageSize: 1})
		if err != nil {
			t.Fatal(err)
		}
		totals := reply.GetTotals()
		fixed, shadow := totals.GetAgainstFixedFleet(), totals.GetAgainstWhatRan()
		// The run lasts a tenth of an hour.
		for what, pair := range map[string][2]float64{
			"workloads":               {float64(totals.GetWorkloads()), 25},
			"GPU-hours":               {totals.GetGpuHours(), 0.6 + 0.3},
			"workloads with GPUs":     {float64(totals.GetWorkloadsWithGpuHours()), 2},
			"late share":              {1 - totals.GetWithinTarget(), 1.0 / 40},
			"workloads with a target": {float64(totals.GetWorkloadsWithTarget()), 2},
			"fixed fleets":            {fixed.GetBaselineReplicaHours(), 0.4 + 0.1},
			"saved":                   {fixed.GetSavedReplicaHours(), 0.1},
			"saved GPU-hours":         {fixed.GetSavedGpuHours(), 0.2},
			"savers with GPUs":        {float64(fixed.GetWorkloadsWithGpuHours()), 1},
			"ran in shadow mode":      {shadow.GetBaselineReplicaHours(), 0.3},
			"would save":              {shadow.GetSavedReplicaHours(), 0.2},
		} {
			if math.Abs(pair[0]-pair[1]) > 0.03*pair[1] {
				t.Errorf("%s: got %g, want %g", what, pair[0], pair[1])
			}
		}
		html := get(t, page.New(r), "/?search=ml/&page=2")
		for _, fact := range inspect.TotalFacts(totals) {
			t.Log(fact.Label, fact.Text)
			if !strings.Contains(html, fact.Text) || !strings.Contains(fact.Text, "of 25 workloads") {
				t.Errorf("%q must be on the page, and say what it covers", fact.Text)
			}
		}
	})
}

func TestALateJobsIDStaysText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, time.Second)
		r.Call(timed(r, "ml/worker", signal.Job{Name: "<img src=x>\xff", Ended: time.Now(), Wait: 70 * time.Second, Run: 5 * time.Second, Count: 1}))
		synctest.Wait()
		html := get(t, page.New(r), "/?namespace=ml&name=worker")
		if !strings.Contains(html, "<td>1m10s</td><td>5s</td><td><bdi>&lt;img src=x&gt;?</bdi>") {
			t.Errorf("got %s", html)
		}
	})
}

func TestDuringEditsEachJobIsKeptOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, time.Minute)
		ref := timed(r, "ml/worker", signal.Job{Ended: time.Now(), Run: time.Hour, Count: 1})
		ref.Metadata["queueTarget"] = "5"
		for _, target := range []string{"", "1m", "2m"} {
			ref.Metadata["latencyTarget"] = target
			r.Call(ref)
		}
		synctest.Wait()
		if late := r.Workload("ml", "worker").Jobs.Late(time.Now()); len(late) != 1 {
			t.Errorf("got %+v", late)
		}
	})
}

func TestAnEpisodeIsHeadedByTheTriggerThatScaled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, time.Second)
		r.Set("idle", workloadtest.Healthy(0, 0))
		r.Set("bursting", workloadtest.Healthy(0, 0))
		r.Call(workloadtest.Ref("ml/worker", "idle"))
		bursting := r.Call(workloadtest.Ref("ml/worker", "bursting"))
		r.Set("bursting", workloadtest.Healthy(60, 0))
		time.Sleep(5 * time.Second)
		episodes := bursting.Workload.History.Episodes()
		if want := bursting.Latest().Decision.Summary(); len(episodes) != 1 || episodes[0].Cause != want || episodes[0].Peak != 6 {
			t.Errorf("got %+v, want the cause %q", episodes, want)
		}
	})
}

func TestShadowTotalsKeepToTheLimitsAndCountAFleetOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, 5*time.Second)
		r.Set("idle", workloadtest.Healthy(0, 0))
		r.Set("busy", workloadtest.Healthy(500, 4))
		for _, name := range []string{"idle", "busy"} {
			ref := workloadtest.Ref("ml/"+name, name)
			ref.Target, ref.Limits = &workload.ScaleTarget{Name: "worker"}, workload.Limits{Min: 3, Max: 4}
			r.SetFleet("ml/"+name, fleetOf(4, 1))
			if _, err := r.Pin(ref); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		all := inspect.Workloads(r)
		both, idle := inspect.TotalsOf(all), inspect.TotalsOf(all[1:])
		if math.Round(both.GetGpuHours()) != 4 || math.Round(both.GetAgainstWhatRan().GetSavedReplicaHours()) != 0 ||
			math.Round(idle.GetAgainstWhatRan().GetSavedReplicaHours()) != 1 {
			t.Errorf("both give %v, and the idle one %v", both, idle)
		}
	})
}
