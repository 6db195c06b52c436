package servers

import (
	"math"
	"math/rand/v2"
	"testing"
)

func isNear(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

// roundAt is a second of a pod that makes some steps, beside some tokens.
func roundAt(rate tokens, steps float64) work {
	const atOnce = 10
	return work{seconds: 1, tokens: rate, started: 2, completed: 2, gaps: atOnce * steps, gapSeconds: atOnce}
}

func TestPricesAreFoundOnPodsOfAnySpeed(t *testing.T) {
	for _, truth := range []prices{{prompt: 0.0064, output: 0.004}, {prompt: 0.001, output: 0.012}} {
		random := rand.New(rand.NewPCG(1, 0))
		var fit priceFit
		var all work
		for _, emptySteps := range []float64{40, 40, 25} {
			var usual work
			for range 200 {
				rate := tokens{prompt: 500 + 1500*random.Float64(), output: 200 + 600*random.Float64()}
				round := roundAt(rate, emptySteps-truth.of(rate))
				fit.add(&round, &usual)
				usual.add(0.98, &round)
				all.add(1, &round)
			}
		}
		fit.solve(&all)
		if !isNear(fit.prompt, truth.prompt, 0.05) || !isNear(fit.output, truth.output, 0.05) {
			t.Errorf("found %+v, want %+v", fit.prices, truth)
		}
	}
}

func TestNoTokenIsFree(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	for range 200 {
		var fit priceFit
		var usual work
		for range 1 + random.IntN(20) {
			round := roundAt(tokens{1e4 * random.Float64(), float64(random.IntN(3))}, 1+100*random.Float64())
			fit.add(&round, &usual)
			usual.add(0.9, &round)
		}
		if fit.solve(&usual); !(fit.prompt > 0 && fit.output > 0) {
			t.Fatalf("rounds that follow no law gave %+v", fit.prices)
		}
	}
}
