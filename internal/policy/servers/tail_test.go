package servers

import (
	"math"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// logNormal is a million latencies in vLLM's buckets for the first token, with the true share above any time.
func logNormal(median, sigma float64) (histogram tail, above func(seconds float64) float64) {
	above = func(seconds float64) float64 { return math.Erfc(math.Log(seconds/median)/sigma/math.Sqrt2) / 2 }
	bounds := []float64{0, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20}
	for i, upper := range bounds[1:] {
		count := 1e6 * (above(bounds[i]) - above(upper))
		histogram = append(histogram, signal.Bucket{Above: estimate.Duration(bounds[i]), AtMost: estimate.Duration(upper), Count: count})
	}
	return histogram, above
}

func TestATargetBetweenBoundsIsJudgedByTheTailsShape(t *testing.T) {
	histogram, above := logNormal(0.4, 0.7)
	for _, seconds := range []float64{0.6, 1, 1.7, 2, 3.5} {
		if got := histogram.shareAbove(seconds, nil); !isNear(got, above(seconds), 0.02) {
			t.Errorf("%g of requests are above %gs, want %g", got, seconds, above(seconds))
		}
	}
}

func TestPressureIsTheFactorOnTheTargetAtWhichTheShareMisses(t *testing.T) {
	histogram, _ := logNormal(0.4, 0.7)
	p99 := 0.4 * math.Exp(0.7*deviations(0.01))
	all := tails{FirstToken: histogram}
	if got := all.pressure(Latencies{FirstToken: 4 * time.Second}, 0.01); !isNear(got, p99/4, 0.01) {
		t.Errorf("the pressure is %g, want %g", got, p99/4)
	}
}

func TestRequestsBeyondTheLastBoundMissAnyTarget(t *testing.T) {
	histogram := tail{{AtMost: time.Second, Count: 90}, {Above: time.Second, AtMost: signal.Unbounded, Count: 10}}
	if got := histogram.shareAbove(3600, nil); got != 0.1 {
		t.Errorf("the share is %g, want 0.1", got)
	}
}
