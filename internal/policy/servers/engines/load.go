package engines

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// Load is the work that is offered, in replicas that it would keep fully busy.
type Load struct {
	// Now covers the last few minutes. Expected is for when a pod that starts now will be ready.
	Now, Expected float64
	// Surge is a sudden rise to keep room for, while the error budget could not pay for one.
	Surge float64
	// Request is the mean request, and Duration how long it runs.
	Request  Tokens
	Duration time.Duration
}

// flow is what happened in the whole fleet between two readings.
type flow struct {
	seconds            float64
	served             Tokens
	completed, running float64
	// waitingGrowth leaves out a hot pod's queue.
	waitingGrowth, runningGrowth float64
}

// add takes a pod as it was, and its new reading.
func (f *flow) add(before *pod, reading *signal.Engine) {
	f.served = f.served.plus(Tokens{reading.PromptTokens, reading.OutputTokens})
	f.completed += reading.Completed
	f.running += reading.Running
	f.runningGrowth += reading.Running - before.running
	if !before.heat.isHot {
		f.waitingGrowth += reading.Waiting - before.waiting
	}
}

// scale lets the pods that answered stand for those that did not.
func (f *flow) scale(factor float64) {
	f.served = f.served.times(factor)
	f.completed *= factor
	f.running *= factor
}

// tokenRate is a moving average. It is kept in tokens, so that it follows a change of prices.
type tokenRate struct {
	sum    Tokens
	weight float64
}

func (r *tokenRate) add(rate Tokens, kept float64) {
	r.sum = r.sum.times(kept).plus(rate.times(1 - kept))
	r.weight = kept*r.weight + 1 - kept
}

func (r tokenRate) tokens() Tokens           { return r.sum.times(ratio(1, r.weight)) }
func (r tokenRate) at(prices Prices) float64 { return max(prices.Of(r.tokens()), 0) }

type loadState struct {
	// These fade together, and give the mean request.
	served                             Tokens
	started, completed, runningSeconds float64

	fast, level, slow tokenRate
	// noise is the square of how far the fast average lies from the level, as a share of it.
	noise mean
}

// request is the mean one. Prompts are counted as requests start, and outputs between start and end.
func (l *loadState) request() Tokens {
	if l.started < 1 {
		return guessedRequest
	}
	return Tokens{l.served.Prompt / l.started, 2 * l.served.Output / (l.started + l.completed)}
}

// requestDuration is in seconds, by Little's law.
func (l *loadState) requestDuration() float64 {
	return ratio(2*l.runningSeconds, l.started+l.completed)
}

// add counts the work that was done and the growth of the work in hand, so that overload cannot hide load.
func (l *loadState) add(flow flow, passed elapsedWindows, prices Prices) {
	if flow.running+flow.completed > 0 {
		kept := passed.keeps(mixWindows)
		l.served = l.served.times(kept).plus(flow.served)
		l.started = max(kept*l.started+flow.completed+flow.runningGrowth, 0)
		l.completed = kept*l.completed + flow.completed
		l.runningSeconds = kept*l.runningSeconds + flow.running*flow.seconds
	}
	request := l.request()
	inHand := request.times(flow.waitingGrowth)
	inHand.Output += request.Output * flow.runningGrowth * runningLeft
	rate := flow.served.plus(inHand).times(1 / flow.seconds)

	l.fast.add(rate, passed.keeps(fastWindows))
	l.level.add(rate, passed.keeps(levelWindows))
	l.slow.add(rate, passed.keeps(slowWindows))
	if level := l.level.at(prices); level > 0 {
		off := clamp(l.fast.at(prices)/level-1, -1, 1)
		l.noise.fade(passed.keeps(noiseWindows))
		l.noise.add(off*off, flow.seconds)
	}
}

func (l *loadState) relativeNoise() float64 { return math.Sqrt(l.noise.value()) }

// estimate follows the trend upwards, and a jump as far as it stands out from the noise. The noisier the
// load, the more it goes by the slow average.
func (l *loadState) estimate(sample *Sample, prices Prices) Load {
	fast, level, slow := l.fast.at(prices), l.level.at(prices), l.slow.at(prices)
	noise, startup := l.relativeNoise(), sample.inWindows(sample.Startup)

	doubt := noise / halfTrustedNoise
	trust := 1 / (1 + doubt*doubt)
	slope := max(level-slow, 0) / (slowWindows - levelWindows)
	expected := slow + trust*(level-slow+slope*(startup+levelWindows))

	if sureness := clamp(ratio(fast-level, noise*level)-jumpDeviations, 0, 1); sureness > 0 {
		expected = max(expected, level+sureness*jumpGain*(fast-level))
	}
	return Load{Now: level, Expected: expected, Request: l.request(), Duration: duration(l.requestDuration())}
}
