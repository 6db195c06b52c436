package engines

import (
	"math"
	"math/rand/v2"
	"testing"
)

// feed gives the fit rounds of four pods that follow some prices, under loads that vary.
func feed(fit *priceFit, truth Prices, rounds int, random *rand.Rand) {
	for range rounds {
		for range 4 {
			rate := Tokens{Prompt: 500 + 1500*random.Float64(), Output: 200 + 600*random.Float64()}
			fit.add(truth.Step/(1-truth.Of(rate)), rate)
		}
		fit.followDrift()
		fit.fade(roundWindows)
	}
}

func isNear(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

func TestPricesAreFoundFromStepTimes(t *testing.T) {
	for _, truth := range []Prices{{0.025, 160e-6, 100e-6}, {0.008, 20e-6, 300e-6}, {0.06, 300e-6, 40e-6}} {
		var fit priceFit
		feed(&fit, truth, 60, rand.New(rand.NewPCG(1, 0)))
		got := fit.prices()
		if !isNear(got.Step, truth.Step, 0.01) || !isNear(got.Prompt, truth.Prompt, 0.05) || !isNear(got.Output, truth.Output, 0.05) {
			t.Errorf("found %+v, want %+v", got, truth)
		}
	}
}

func TestPricesFollowTokensThatBecomeDearer(t *testing.T) {
	var fit priceFit
	random := rand.New(rand.NewPCG(2, 0))
	feed(&fit, Prices{0.025, 60e-6, 100e-6}, 400, random)
	dearer, rate := Prices{0.025, 200e-6, 100e-6}, Tokens{Prompt: 1250, Output: 500}
	feed(&fit, dearer, 10, random)
	if got := fit.prices(); !isNear(got.Of(rate), dearer.Of(rate), 0.2) || !isNear(got.Step, dearer.Step, 0.1) {
		t.Errorf("five windows later the prices are %+v, want about %+v", got, dearer)
	}
}

func TestNoPriceIsNegative(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	for range 200 {
		var fit priceFit
		for range 1 + random.IntN(20) {
			fit.add(0.001+random.Float64(), Tokens{Prompt: 1e4 * random.Float64(), Output: float64(random.IntN(3))})
			fit.followDrift()
		}
		if got := fit.prices(); !(got.Step >= 0 && got.Prompt >= 0 && got.Output >= 0) {
			t.Fatalf("rows that follow no law gave %+v", got)
		}
	}
}
