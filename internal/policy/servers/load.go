package servers

// Load is in mean requests a second.
type Load struct {
	// Now covers the last few minutes. Expected is for when a pod that starts now will be ready.
	Now, Expected float64
	// Surge is a sudden rise to keep room for, since the error budget could not pay for another.
	Surge float64
	// lasting is what is being served, without a burst that has gone.
	lasting float64
	// settled is what another surge would come on top of.
	settled float64
}

// traffic follows the tokens that the whole fleet serves.
type traffic struct {
	// mix gives the mean request, and stands still in a silence.
	mix work
	// fast shows a burst's end, level the load, slow the trend, and settled the load without a surge.
	fast, level, slow, settled work
	// age is the time since the last silence.
	age windows
}

func (t *traffic) add(served *work, passed windows) {
	if !served.isEmpty() {
		t.mix.add(passed.keeps(latelyWindows), served)
	}
	t.age += passed
	t.fast.add(passed.keeps(roundWindows), served)
	t.level.add(passed.keeps(shortWindows), served)
	t.slow.add(passed.keeps(trendWindows), served)
	t.settled.add(passed.keeps(recentWindows), served)
}

// restart forgets the load of before a silence.
func (t *traffic) restart() { *t = traffic{mix: t.mix} }

// inRequests turns a rate of tokens into mean requests a second.
func (t *traffic) inRequests(rate tokens, p prices) float64 {
	return ratio(p.of(rate), p.of(t.mix.meanRequest()))
}

// forecast follows a trend upwards, and none downwards.
func (t *traffic) forecast(startup windows, p prices) Load {
	fast, level, slow := t.inRequests(t.fast.rate(), p), t.inRequests(t.level.rate(), p), t.inRequests(t.slow.rate(), p)
	// A burst that has gone is still in the level, but no longer in the fast average.
	lasting := min(level, fast)
	slope := trendGain * max(lasting-slow, 0) / (trendWindows - shortWindows)
	expected := lasting + slope*(float64(startup)+shortWindows)
	return Load{Now: level, Expected: expected, lasting: lasting, settled: min(level, t.inRequests(t.settled.rate(), p))}
}
