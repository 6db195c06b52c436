package modelserver

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"
)

// tokensFix is for a page that has the server's gauges, so its metrics are on and have been found.
const tokensFix = "token targets need it, so upgrade the server, check that no proxy filters its metrics, " +
	"or use queueTarget"

// Tokens says where a server counts the work of its engine.
type Tokens struct {
	// Computed counts the prompt tokens that no cache held. Where a page lacks it, Prompt counts them all, and
	// each of Caches is asked in turn for those that the one before it missed.
	Computed, Prompt Quantity
	Caches           []Cache
	Output           Quantity
	// Gaps counts the gaps between a request's tokens, and GapSeconds adds them up.
	Gaps, GapSeconds Quantity
	// GapsNeedAStream means that those two are missing until a long or streamed reply has been served.
	GapsNeedAStream bool
	// Started counts first tokens, and StartSeconds adds up the times to them.
	Started, StartSeconds Quantity
	// Cached counts the prompt tokens that Computed leaves out.
	Cached Quantity
	// Preempted counts the requests that were sent back to the queue.
	Preempted Quantity
}

// Cache names two counters of a prefix cache. Only their ratio is used, so they may count tokens or blocks.
type Cache struct{ Hits, Lookups Quantity }

func (t *Tokens) measures() []Measure {
	measures := slices.Concat(t.Computed, t.Prompt, t.Output, t.Gaps, t.GapSeconds,
		t.Started, t.StartSeconds, t.Cached, t.Preempted)
	for _, cache := range t.Caches {
		measures = slices.Concat(measures, cache.Hits, cache.Lookups)
	}
	return measures
}

// EngineRequest asks for a reading's Engine.
type EngineRequest struct {
	// PerToken asks for the histogram of each request's time per token.
	PerToken bool
}

// Engine holds the lifetime totals of a preset's Tokens.
type Engine struct {
	// Fault says why they cannot be used.
	Fault                            error
	Prompt, Output, Gaps, GapSeconds Totals
	// These are empty where the page lacks them.
	Started, StartSeconds, Cached, Preempted Totals
	// caches is empty if Prompt leaves their hits out already.
	caches []CacheTotals

	PerToken          map[SeriesID]Histogram
	PerTokenIsMissing bool
}

// CacheTotals holds the totals of a Cache.
type CacheTotals struct{ Hits, Lookups Totals }

// Cache returns what must be taken out of Prompt for one of the preset's Caches.
func (e *Engine) Cache(index int) CacheTotals {
	if index >= len(e.caches) {
		return CacheTotals{}
	}
	return e.caches[index]
}

func (v pageView) readEngine(reading *Reading) *Engine {
	engine := new(Engine)
	_, completedErr := v.find(v.preset.Completed, true)
	promptErr := v.readPrompt(engine)
	outputErr := v.readOutput(engine, reading)
	engine.Started, _ = v.tokenTotals(v.preset.Tokens.Started)
	engine.StartSeconds, _ = v.tokenTotals(v.preset.Tokens.StartSeconds)
	engine.Preempted, _ = v.tokenTotals(v.preset.Tokens.Preempted)
	var perTokenErr error
	if v.engine.PerToken {
		perTokenErr = v.readPerToken(engine, reading)
	}
	for _, err := range []error{promptErr, outputErr, completedErr, perTokenErr} {
		// A lazy server creates some of these when its first request ends.
		if v.awaitsFirstRequest(reading) {
			err = unlessMissing(err)
		}
		engine.Fault = cmp.Or(engine.Fault, err)
	}
	return engine
}

func (v pageView) readPrompt(engine *Engine) (err error) {
	tokens := v.preset.Tokens
	engine.Prompt, err = v.tokenTotals(tokens.Computed)
	if len(tokens.Prompt) == 0 {
		return err
	}
	if len(tokens.Computed) > 0 && len(v.series(tokens.Computed[0].Terms[0].Name)) > 0 {
		engine.Cached, _ = v.tokenTotals(tokens.Cached)
		// A decode pod has the metric, and may never get the series for computed prompts.
		return unlessMissing(err)
	}
	for _, cache := range tokens.Caches {
		// A server without such a cache has no such counters.
		hits, _ := v.tokenTotals(cache.Hits)
		lookups, _ := v.tokenTotals(cache.Lookups)
		engine.caches = append(engine.caches, CacheTotals{hits, lookups})
	}
	engine.Prompt, err = v.tokenTotals(tokens.Prompt)
	return err
}

func (v pageView) readOutput(engine *Engine, reading *Reading) (err error) {
	tokens := v.preset.Tokens
	engine.Output, err = v.tokenTotals(tokens.Output)
	// A prefill pod ends each request at its first token. It has no gaps, though SGLang's reports some.
	if err != nil || engine.Output.Sum() <= reading.Completed.Sum() {
		return err
	}
	var gapsErr, secondsErr error
	engine.Gaps, gapsErr = v.tokenTotals(tokens.Gaps)
	engine.GapSeconds, secondsErr = v.tokenTotals(tokens.GapSeconds)
	if tokens.GapsNeedAStream {
		return unlessMissing(cmp.Or(gapsErr, secondsErr))
	}
	return cmp.Or(gapsErr, secondsErr)
}

func (v pageView) readPerToken(engine *Engine, reading *Reading) (err error) {
	latency := v.preset.PerToken
	switch {
	case !latency.Given(), latency.Optional && !v.declares(latency.Series.Name):
		engine.PerTokenIsMissing = true
	case len(v.ofModel(latency.Series)) == 0:
		err = v.absence(latency, reading)
	default:
		engine.PerToken, err = v.histograms(latency)
	}
	return err
}

var nameSeed = maphash.MakeSeed()

// tokenTotals is totals for counters that several ranks repeat.
func (v pageView) tokenTotals(quantity Quantity) (Totals, error) {
	measure, err := v.find(quantity, true)
	if missing, isMissing := errors.AsType[missingError](err); isMissing {
		return nil, missingError{missing.name, tokensFix}
	}
	if err != nil {
		return nil, err
	}
	totals := make(Totals)
	for _, term := range measure.Terms {
		for _, series := range v.pick(term, measure) {
			id := idWithout(series, v.rankLabels...) ^ SeriesID(maphash.String(nameSeed, term.Name))
			totals[id] = max(totals[id], series.Value)
		}
	}
	return totals, nil
}
