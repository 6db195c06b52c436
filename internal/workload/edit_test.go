package workload_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

func TestWhatWasLearnedSurvivesAnEditThatKeepsTheWork(t *testing.T) {
	learned := []string{"queueTarget=", "latencyTarget=5m", "redisProcessingList=busy"}
	for _, c := range []struct {
		edit                 string
		remembers, takesOver bool
	}{
		{"redisPasswordFromEnv=rotated", true, false},
		{"redisURL=redis://user:rotated@redis:6379", true, false},
		{"latencyTarget=10m", true, true},
		{"redisQueue=other", false, true},
		{"redisURL=elsewhere:6379", false, true},
		{"redisDatabase=3", false, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true)
			// Four jobs of 8 s each run on six replicas.
			r.redis = func(context.Context) source.Sample {
				q := queue(0, 4)
				q.SeesCompleted, q.Completed = true, 0.5
				return source.Sample{Queue: q}
			}
			r.fleet = signal.Fleet{Status: signal.OK(), Wanted: 6, Ready: 6}
			after(time.Hour, r.get(learned...))

			d := after(0, r.get(append(learned, c.edit)...))
			remembers := strings.Contains(d.Learned.Reason, "runs for 8s (measured)")
			takesOver := len(d.Holds) > 0 && d.Holds[0].Kind == guard.Takeover && d.Replicas == 6
			if remembers != c.remembers || takesOver != c.takesOver {
				t.Errorf("%+v: %q", c, d.Reasons())
			}
		})
	}
}

func TestAnotherWorkloadLearnsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = queued(9, 0)
		after(time.Minute, r.get())
		r.change(func() { r.redis = queued(0, 0) })
		other, err := r.Pin(ref("other", "worker"))
		if err != nil {
			t.Fatal(err)
		}
		if d := after(0, other); d.Active || d.Replicas != 0 {
			t.Errorf("got %q", d.Reasons())
		}
		if d := after(0, r.get("redisPasswordFromEnv=rotated")); d.Replicas != 9 {
			t.Errorf("the same workload forgot its cooldown: %q", d.Reasons())
		}
	})
}
