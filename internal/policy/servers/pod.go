package servers

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// pod follows one replica.
type pod struct {
	name string
	// joinedAt is zero for a pod that was found running.
	joinedAt time.Duration
	// These are from its latest reading.
	takesRequests              bool
	waiting, running, crowding float64

	// round is what it did in this round, lost requests included, and usual its work in the earlier ones.
	round record
	usual work
	// held is its mean requests in this round, waiting or running.
	held   mean
	oddity oddity
	waits  waitLedger
	gaps   gapSpan
}

// findPod looks first at the reading's own index.
func findPod(pods []pod, name string, index int, now time.Duration) pod {
	if index >= len(pods) || pods[index].name != name {
		index = slices.IndexFunc(pods, func(p pod) bool { return p.name == name })
	}
	switch {
	case index >= 0:
		return pods[index]
	case pods == nil:
		return pod{name: name}
	}
	return pod{name: name, joinedAt: now}
}

func workOf(reading *signal.Engine, mostRunning float64) work {
	// A gauge stops at its limit, so some of what waits there is added.
	cache, slots := min(reading.CacheUse, 1), reading.Running
	queued := min(reading.Waiting, reading.Running/2)
	if cache >= fullCache {
		cache *= 1 + ratio(queued, slots)
	} else if slots >= mostRunning {
		slots += queued
	}
	seconds := reading.Elapsed.Seconds()
	return work{
		seconds: seconds, tokens: tokens{reading.PromptTokens, reading.OutputTokens}, cached: reading.CachedTokens,
		started: reading.Started, completed: reading.Completed,
		gaps: reading.TokenGaps, gapSeconds: reading.TokenGapTime.Seconds(),
		firstTokenSeconds: reading.FirstTokenTime.Seconds(),
		cache:             usageOf(cache, seconds), slots: usageOf(slots, seconds),
	}
}

// waitLedger finds the requests whose clients gave up in a pod's queue, which no counter shows. Each second that a
// request waits turns up later in its time to the first token, unless it never gets one.
type waitLedger struct {
	// unexplained is the seconds that have yet to turn up.
	unexplained float64
	// waiting is the part of the queue that is believed, and oldest about how long its head has waited.
	waiting, oldest float64
}

// countLost takes a pod as it was, and its new reading.
func (l *waitLedger) countLost(in sample, before *pod, reading *signal.Engine) float64 {
	seconds, oldestBefore := reading.Elapsed.Seconds(), l.oldest
	if seconds == 0 {
		return 0
	}
	if reading.Started > 0 && reading.Waiting*seconds >= mostLostPerStart*reading.FirstTokenTime.Seconds() && reading.Waiting > 0 {
		// Those that started did not go through this queue, as with priorities.
		*l = waitLedger{}
		return 0
	}
	if reading.Started > 0 || before.waiting == 0 {
		l.oldest = ratio(reading.FirstTokenTime.Seconds(), reading.Started)
	}
	l.oldest += seconds
	l.waiting = min(reading.Waiting, before.waiting, farAbove(l.waiting))

	// A preempted request's wait turns up as a long gap between two of its tokens.
	preempted := max(reading.TokenGapTime.Seconds()-seconds*min(reading.Running, before.running), 0)
	l.unexplained += l.waiting*seconds - reading.FirstTokenTime.Seconds() - preempted
	if l.unexplained < 0 {
		// Prompts take time too. That surplus evens out the gauge's noise, but must not hide a later overload.
		l.unexplained *= in.inWindows(reading.Elapsed).keeps(roundWindows)
	}
	gone := max(l.unexplained-reading.Waiting*l.oldest, 0)
	l.unexplained -= gone
	return gone / max(max(l.oldest, oldestBefore)-seconds, in.patience().Seconds()/2)
}

// gapSpan stands in where a server does not time each request's tokens, or too coarsely. The requests that end
// are given the pod's mean time per token over a short request's life, which is a quarter of the mean one's.
type gapSpan struct{ seconds, tokens, gapSeconds, completed float64 }

func (g *gapSpan) add(reading *signal.Engine, meanDuration time.Duration) []signal.Bucket {
	g.seconds += reading.Elapsed.Seconds()
	// With speculative decoding a gap brings several tokens.
	g.tokens += max(reading.OutputTokens-reading.Completed, reading.TokenGaps)
	g.gapSeconds += reading.TokenGapTime.Seconds()
	g.completed += reading.Completed
	if g.seconds < meanDuration.Seconds()/4 || g.completed == 0 || g.gapSeconds == 0 || g.tokens == 0 {
		return nil
	}
	const bucketRatio = 1.04
	low := math.Pow(bucketRatio, math.Floor(math.Log(g.gapSeconds/g.tokens)/math.Log(bucketRatio)))
	bucket := signal.Bucket{Above: estimate.Duration(low), AtMost: estimate.Duration(low * bucketRatio), Count: g.completed}
	*g = gapSpan{}
	return []signal.Bucket{bucket}
}
