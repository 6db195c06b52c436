package servers

import "math"

// tokens is an amount of a model server's work, or a rate of it.
type tokens struct{ prompt, output float64 }

func (t tokens) times(factor float64) tokens { return tokens{t.prompt * factor, t.output * factor} }

func (t tokens) sum() float64 { return t.prompt + t.output }

// work adds up what pods did over some seconds. Older work can fade from it, which makes it a moving average.
type work struct {
	seconds float64
	tokens
	// cached is the prompt tokens that came from a prefix cache, and so are not in tokens.
	cached             float64
	started, completed float64
	// gaps are those between one token of a request and its next.
	gaps, gapSeconds, firstTokenSeconds float64
	// These are the share of the KV cache in use, and the requests that hold or await a slot.
	cache, slots usage
}

// add keeps a share of the work so far, and adds more.
func (w *work) add(kept float64, more *work) {
	w.seconds = kept*w.seconds + more.seconds
	w.prompt = kept*w.prompt + more.prompt
	w.output = kept*w.output + more.output
	w.cached = kept*w.cached + more.cached
	w.started = kept*w.started + more.started
	w.completed = kept*w.completed + more.completed
	w.gaps = kept*w.gaps + more.gaps
	w.gapSeconds = kept*w.gapSeconds + more.gapSeconds
	w.firstTokenSeconds = kept*w.firstTokenSeconds + more.firstTokenSeconds
	w.cache = usage{kept*w.cache.sum + more.cache.sum, kept*w.cache.squares + more.cache.squares}
	w.slots = usage{kept*w.slots.sum + more.slots.sum, kept*w.slots.squares + more.slots.squares}
}

func (w *work) isEmpty() bool { return w.prompt+w.output+w.started == 0 }
func (w *work) rate() tokens  { return w.times(ratio(1, w.seconds)) }

// requests counts each as half when it starts and half when it ends, since its output comes in between.
func (w *work) requests() float64 { return (w.started + w.completed) / 2 }

func (w *work) meanRequest() tokens {
	return tokens{ratio(w.prompt, w.started), ratio(w.output, w.requests())}
}

func (w *work) hitRate() float64 { return ratio(w.cached, w.cached+w.prompt) }

// atOnce is the mean requests in a pod. Counters give it, since gauges miss a request that ends within one step.
func (w *work) atOnce() float64 { return ratio(w.gapSeconds+w.firstTokenSeconds, w.seconds) }

// usage adds up a gauge and its square, each times the seconds that a reading stands for.
type usage struct{ sum, squares float64 }

func usageOf(gauge, seconds float64) usage { return usage{gauge * seconds, gauge * gauge * seconds} }

// room is the factor by which the gauge's mean may rise, to lie some deviations below a limit. Its variance grows
// with its mean, so this solves mean + deviations x sqrt(mean x variance now / mean now) = limit.
func (u usage) room(seconds, limit, deviations float64) float64 {
	mean := max(u.sum/seconds, 1e-9)
	variance := max(u.squares/seconds-mean*mean, 0)
	spread := deviations * math.Sqrt(variance/mean)
	root := (math.Sqrt(spread*spread+4*limit) - spread) / 2
	return root * root / mean
}

// mean is a weighted mean, from which older values can fade.
type mean struct{ weight, sum float64 }

func (m *mean) add(kept, value, weight float64) {
	m.weight = kept*m.weight + weight
	m.sum = kept*m.sum + weight*value
}

func (m mean) value() float64 { return ratio(m.sum, m.weight) }

// windows is a stretch of time, in latency windows.
type windows float64

// keeps returns the share of its weight that a value keeps meanwhile, in an average over a span.
func (w windows) keeps(span float64) float64 { return math.Exp(-float64(w) / span) }

// ratio is zero where there is nothing to divide by.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

// farAbove is where a count of requests stops being a usual one's chance neighbour.
func farAbove(usual float64) float64 { return oddFactor*usual + oddRequests }
