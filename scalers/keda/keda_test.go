package keda

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func TestKeys(t *testing.T) {
	type keys = map[string]string
	valid := keys{"queueSource": "keda", "queueTarget": "1", "kedaTotal": "lag"}
	sourcetest.CheckKeys(t, source.SchemaOf(Kind()), valid, []sourcetest.KeyCase{
		{Changes: keys{"kedaTotal": "", "kedaWaiting": "a, b"}},
		{Changes: keys{"kedaTotal": ""}, Key: "kedaTotal", Fix: "or set kedaWaiting"},
		{Changes: keys{"kedaWaiting": "lag"}, Key: "kedaWaiting", Fix: "names too"},
		{Changes: keys{"kedaTotal": "a,b,c,d,e,f,g,h,i"}, Key: "kedaTotal", Fix: "8"},
		{Changes: keys{"kedaScaledObject": "other/s3cret"}, Key: "kedaScaledObject", Fix: "without a namespace"},
		{Changes: keys{"kedaScaledObject": "a,b=s3cret"}, Key: "kedaScaledObject", Fix: "lowercase"},
		{Changes: keys{"kedaInterval": "6m"}, Key: "kedaInterval", Fix: "5m or less"},
		{Changes: keys{"queueTarget": "", "latencyTarget": "1m"}, Key: "serviceTime", Fix: "typical time"},
		{Changes: keys{"queueTarget": "", "latencyTarget": "1m", "serviceTime": "20s"}},
		{Changes: keys{"protectBusyPods": "true"}, Key: "protectBusyPods", Fix: "which pod"},
	})
}

func TestATotalAloneKeepsEveryPodThatMayBeBusy(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		k.waiting, k.running = 4, 3
		r := k.open("kedaWaiting", "", "concurrency", "2")
		expectWork(t, r.next(), 7, 0)
		r.Request.Fleet = sourcetest.Ready("a", "b")
		expectWork(t, r.next(), 3, 4)
		r.Request.Fleet = sourcetest.Ready("a", "b", "c", "d")
		expectWork(t, r.next(), 0, 7)
	})
}

func TestWaitingAloneAddsUpAndSeesNothingRunning(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		k.waiting, k.running = 4, 3
		queue := k.open("kedaWaiting", "waiting,total", "kedaTotal", "").next()
		expectWork(t, queue, 11, 0)
		if queue.SeesRunning {
			t.Error("the reading claims to see running work")
		}
	})
}

func TestWorkDoesNotVanishBetweenRequests(t *testing.T) {
	for name, change := range map[string]func(*fakeKEDA){
		"jobs arrive":                   func(k *fakeKEDA) { k.waiting += 3 },
		"jobs are taken":                func(k *fakeKEDA) { k.waiting, k.running = k.waiting-3, k.running+3 },
		"jobs end and others are taken": func(k *fakeKEDA) { k.waiting -= 3 },
		"jobs are given back":           func(k *fakeKEDA) { k.waiting, k.running = k.waiting+2, k.running-2 },
	} {
		for before := 1; before <= 3; before++ {
			t.Run(fmt.Sprint(name, " before request ", before), func(t *testing.T) {
				withKEDA(t, func(t *testing.T, k *fakeKEDA) {
					const waiting, running = 5, 3
					k.waiting, k.running = waiting, running
					k.beforeRead = func() {
						if k.requests["worker"] == before {
							change(k)
						}
					}
					got := k.open().next()
					if got.Running < min(running, k.running) || got.Demand() < min(waiting+running, k.waiting+k.running) {
						t.Errorf("got %+v, less than there was at any moment", got)
					}
				})
			})
		}
	}
}

func TestSwappedKeysAreWarnedOf(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		k.waiting, k.running = 1, 2
		r := k.open("kedaWaiting", "total", "kedaTotal", "waiting")
		expectWork(t, r.next(), 3, 0)
		if warnings := r.now().Warnings; len(warnings) > 0 {
			t.Errorf("one reading gives %q", warnings)
		}
		for range invertedReadings {
			r.next()
		}
		if len(r.now().Warnings) != 1 {
			t.Error("no warning")
		}
	})
}

func TestWhatCouldMisleadIsRefusedWithoutARequest(t *testing.T) {
	for _, test := range []struct {
		change func(*source.ScaledObject, reading)
		keys   []string
		cause  string
	}{
		{change: func(o *source.ScaledObject, _ reading) { o.HasFallback = true }, cause: "has a fallback"},
		{change: func(o *source.ScaledObject, _ reading) { o.HasModifiers = true }, cause: "name it in kedaScaledObject"},
		{change: func(o *source.ScaledObject, _ reading) { o.Triggers[1].Type = "cpu" }, cause: "measures pods"},
		{change: func(o *source.ScaledObject, _ reading) { o.Triggers[0].Metric = "" }, cause: "no metric yet"},
		{change: func(o *source.ScaledObject, _ reading) { o.Triggers[0].Metric, o.Paused = "", true }, cause: "paused"},
		{change: func(_ *source.ScaledObject, r reading) { r.Request.Fleet.Job = new(signal.JobScaling) }, cause: "ScaledJob"},
		{keys: []string{"kedaTotal", "ours"}, cause: "is inferscale's own"},
		{keys: []string{"kedaTotal", "ours", "kedaScaledObject", "other"}, cause: "is inferscale's own"},
		{keys: []string{"kedaWaiting", "wating"}, cause: `kedaWaiting: ScaledObject worker has no trigger named "wating"`},
		{keys: []string{"kedaScaledObject", "absent"}, cause: "no ScaledObject named inference/absent"},
	} {
		withKEDA(t, func(t *testing.T, k *fakeKEDA) {
			r := k.open(test.keys...)
			if test.change != nil {
				test.change(&k.object, r)
			}
			expectUnknown(t, r.next(), test.cause)
			if len(k.requests) > 0 {
				t.Errorf("%s: requests were sent: %v", test.cause, k.requests)
			}
		})
	}
}

func TestWithoutKubernetesTheCauseSaysSo(t *testing.T) {
	driver := sourcetest.Open(t, source.SchemaOf(Kind()), Kind().New(source.Env{}),
		"queueSource", "keda", "queueTarget", "1", "kedaTotal", "lag")
	expectUnknown(t, driver.After(0).Queue, "needs Kubernetes access")
}

func TestAnEditOfTheObjectIsFollowedAtOnce(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		k.waiting, k.running = 1, 2
		r := k.open("kedaInterval", "1m")
		expectWork(t, r.next(), 1, 2)
		k.change(func() { k.object.HasFallback = true })
		expectUnknown(t, r.next(), "has a fallback")
		k.change(func() { k.object.HasFallback, k.object.Paused = false, true })
		expectWork(t, r.next(), 1, 2)
		k.change(func() { k.object.Triggers[1].Metric = "s1-renamed" })
		expectWork(t, r.next(), 1, 0)
	})
}

func TestRepliesThatAreNoCountAreUnknown(t *testing.T) {
	for cause, spoil := range map[string]func(*source.Metric){
		"another metric":      func(m *source.Metric) { m.Name = "composite-metric" },
		"no count of work":    func(m *source.Metric) { m.Value = 2 * inertValue },
		"it no longer renews": func(m *source.Metric) { m.At = m.At.Add(-2 * time.Minute) },
	} {
		withKEDA(t, func(t *testing.T, k *fakeKEDA) {
			k.object.Triggers[1].Cached = true
			k.spoil = func(_ context.Context, m source.Metric) (source.Metric, error) {
				spoil(&m)
				return m, nil
			}
			expectUnknown(t, k.open().next(), cause)
		})
	}
}

func TestLateCountsAreDeclared(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		r := k.open()
		if queue := r.next(); queue.RunningLag != 0 || queue.Age != 0 {
			t.Errorf("live counts are late: %+v", queue)
		}
		k.change(func() { k.object.Triggers[1].Type = "aws-sqs-queue" })
		if queue := r.next(); queue.RunningLag != time.Minute {
			t.Errorf("SQS is not a minute late: %+v", queue)
		}
		k.change(func() {
			k.object.Triggers[1].Type, k.object.Triggers[1].Cached = "kafka", true
			k.spoil = func(_ context.Context, m source.Metric) (source.Metric, error) {
				m.At = m.At.Add(-20 * time.Second)
				return m, nil
			}
		})
		if queue := r.next(); queue.State != signal.Known || queue.RunningLag != 30*time.Second || queue.Age != 20*time.Second {
			t.Errorf("want a cached value, 20 s old and up to a poll late: %+v", queue)
		}
	})
}

func answerAfter(delay time.Duration) func(context.Context, source.Metric) (source.Metric, error) {
	return func(ctx context.Context, m source.Metric) (source.Metric, error) {
		select {
		case <-time.After(delay):
			return m, nil
		case <-ctx.Done():
			return m, ctx.Err()
		}
	}
}

func TestABrokerThatHangsIsUnknownWithinThreeSeconds(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		r := k.open()
		expectWork(t, r.next(), 0, 0)
		k.change(func() { k.spoil = answerAfter(time.Hour) })
		hung := time.Now()
		expectUnknown(t, r.next(), "check that the broker is up")
		if took := time.Since(hung); took > 3*time.Second {
			t.Errorf("it took %v", took)
		}
		for range 60 {
			expectUnknown(t, r.next(), "check that the broker is up")
		}
	})
}

func TestABrokerThatIsAlwaysSlowIsStillRead(t *testing.T) {
	withKEDA(t, func(t *testing.T, k *fakeKEDA) {
		k.waiting, k.running, k.spoil = 1, 2, answerAfter(time.Second)
		r := k.open()
		for range 3 {
			r.next()
		}
		for range 20 {
			expectWork(t, r.next(), 1, 2)
		}
	})
}
