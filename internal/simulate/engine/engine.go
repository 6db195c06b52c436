package engine

import (
	"cmp"
	"math"
	"slices"
)

const (
	// stepTokens is vLLM's max-num-batched-tokens. Decoding requests take one each, and prompts get the rest.
	stepTokens = 2048
	// expertShare is the part of a mixture's weights that lies in its experts.
	expertShare = 0.8
	// verifiedTokens is what speculative decoding computes for a request in each step.
	verifiedTokens = 4
)

// Request is one call to the server.
type Request struct {
	ID      int
	Arrival float64
	// Prompt and Output are in tokens, and at least 1. PrefixHit is the part of Prompt that need not be computed.
	Prompt, Output, PrefixHit int
}

// Outcome is how long a request took. PerToken is zero for a request of one token.
type Outcome struct {
	ID                          int
	FirstToken, PerToken, Whole float64
	// GaveUp means that the client left without a first token.
	GaveUp bool
}

// GivenUp is the outcome of a request whose client has waited in vain.
func GivenUp(id int, waited float64) Outcome {
	return Outcome{ID: id, FirstToken: waited, Whole: waited, GaveUp: true}
}

// sequence is a request inside the engine.
type sequence struct {
	Request
	// generated is its tokens so far. While it decodes, they follow from lastStep instead.
	generated                 int
	firstTokenAt, lastTokenAt float64
	// receivedAt is where the server's own timings start. They leave out a wait in a gateway.
	receivedAt float64
	// admission numbers the sequences as they are admitted.
	admission int
	// toCompute is what is left of its prompt.
	toCompute int
	// lastStep is the step in which it will get its last token.
	lastStep int
}

// held is the tokens that it has in the cache while it runs.
func (s *sequence) held() int { return s.Prompt + s.generated }

// Engine is one replica.
type Engine struct {
	spec     Spec
	speed    float64
	finished func(Outcome)

	// clock is when the latest step ends, and inStep means that its tokens have yet to be handed out.
	clock     float64
	inStep    bool
	stepTime  float64
	stepsDone int
	// busy is the time in which there were requests.
	busy float64

	// preempted is a stack that goes before waiting.
	waiting, preempted []*sequence
	// leftWaiting counts those that the latest step did not admit.
	leftWaiting int
	// prefilling is in order of admission. decoding has the next to finish last.
	prefilling, decoding []*sequence
	admissions           int
	// These count the cache's tokens.
	heldPrefilling, heldDecoding int

	metrics Metrics
}

// New returns an idle engine. speed divides all its times, and finished hears of each request that ends.
func New(spec Spec, speed float64, finished func(Outcome)) *Engine {
	spec.CacheTokens = cmp.Or(spec.CacheTokens, math.MaxInt/2)
	return &Engine{spec: spec, speed: speed, finished: finished, metrics: newMetrics()}
}

// Add hands over a request at a moment, which may be after its arrival but not before an earlier call's.
func (e *Engine) Add(request Request, now float64) {
	e.RunTo(now)
	// From here on Output counts steps. The cache, too, grows by one token a step.
	request.Output = 1 + (request.Output+e.tokensPerStep()-2)/e.tokensPerStep()
	e.waiting = append(e.waiting, &sequence{Request: request, receivedAt: now})
	if !e.inStep {
		e.clock = now
		e.beginStep()
	}
}

// RunTo plays the steps that end by a moment.
func (e *Engine) RunTo(now float64) {
	for e.inStep && e.clock <= now {
		e.endStep()
		e.dropAbandoned()
		e.takeGauges()
		if e.Requests() > 0 {
			e.skipQuietSteps(now)
			e.beginStep()
		}
	}
}

// Requests counts those that wait or run.
func (e *Engine) Requests() int { return e.queued() + e.running() }

// LastActive is when the latest step ends.
func (e *Engine) LastActive() float64 { return e.clock }

// Busy is the time that steps have taken.
func (e *Engine) Busy() float64 { return e.busy }

// Metrics is a scrape.
func (e *Engine) Metrics() Metrics { return e.metrics }

// takeGauges follows a step, as in vLLM. So a request shows only once a step has ended that could have taken it,
// and one that ends within that step never does.
func (e *Engine) takeGauges() {
	e.metrics.Running = e.running()
	e.metrics.Waiting = min(e.leftWaiting, e.queued())
	e.metrics.CacheUse = min(1-float64(e.freeCache())/float64(e.spec.CacheTokens), 1)
}

func (e *Engine) tokensPerStep() int { return max(e.spec.Accepted, 1) }
func (e *Engine) queued() int        { return len(e.waiting) + len(e.preempted) }
func (e *Engine) running() int       { return len(e.prefilling) + len(e.decoding) }
func (e *Engine) freeCache() int     { return e.spec.CacheTokens - e.heldPrefilling - e.heldDecoding }

// dropAbandoned aborts the requests whose clients have run out of patience.
func (e *Engine) dropAbandoned() {
	patience := e.spec.Patience
	if patience == 0 {
		return
	}
	isAbandoned := func(s *sequence) bool { return s.generated == 0 && e.clock-s.Arrival > patience }
	for len(e.waiting) > 0 && isAbandoned(e.waiting[0]) {
		e.finished(GivenUp(e.waiting[0].ID, patience))
		e.waiting = e.waiting[1:]
	}
	for len(e.prefilling) > 0 && isAbandoned(e.prefilling[0]) {
		e.finished(GivenUp(e.prefilling[0].ID, patience))
		e.heldPrefilling -= e.prefilling[0].held()
		e.prefilling = e.prefilling[1:]
	}
}

// promptWork is the part of a step that goes to prompts. pairs counts each token with each before it in its prompt.
type promptWork struct {
	tokens int
	pairs  float64
}

func (e *Engine) beginStep() {
	var prompts promptWork
	if !e.preemptForRoom() {
		prompts = e.spendOnPrompts(stepTokens - len(e.decoding))
	}
	e.leftWaiting = e.queued()
	e.stepTime = e.timeOfStep(prompts)
	e.clock += e.stepTime
	e.inStep = true
}

func (e *Engine) timeOfStep(prompts promptWork) float64 {
	s := &e.spec
	decoded := float64(len(e.decoding))
	if s.Accepted > 0 {
		decoded *= verifiedTokens
	}
	weights := s.Step
	if s.Experts > 0 {
		unusedExperts := math.Pow(1-s.Experts, float64(prompts.tokens)+decoded)
		weights *= 1 - expertShare*unusedExperts
	}
	computing := s.Prompt * float64(prompts.tokens)
	base := weights + computing
	if s.Overlap {
		base = max(weights, computing)
	}
	return (base + s.Attention*prompts.pairs + s.Decode*decoded + s.Cached*float64(e.heldDecoding)) / e.speed
}

// preemptForRoom sends the newest requests back until each decoding one has room for a token. A request
// that runs alone may outgrow the cache, so that it cannot block the queue for ever.
func (e *Engine) preemptForRoom() (preempted bool) {
	for e.freeCache() < len(e.decoding) && e.running() > 1 {
		e.preempted = append(e.preempted, e.removeNewest())
		preempted = true
	}
	return preempted
}

func (e *Engine) removeNewest() *sequence {
	if last := len(e.prefilling) - 1; last >= 0 {
		newest := e.prefilling[last]
		e.prefilling = e.prefilling[:last]
		e.heldPrefilling -= newest.held()
		return newest
	}
	newest := slices.MaxFunc(e.decoding, func(a, b *sequence) int { return a.admission - b.admission })
	e.decoding = slices.DeleteFunc(e.decoding, func(s *sequence) bool { return s == newest })
	newest.generated = newest.Output - (newest.lastStep - e.stepsDone)
	newest.lastTokenAt = e.clock
	e.heldDecoding -= newest.held()
	return newest
}

// spendOnPrompts computes prompts in order and in chunks.
func (e *Engine) spendOnPrompts(budget int) (spent promptWork) {
	for i := 0; spent.tokens < budget; i++ {
		if i == len(e.prefilling) && !e.admitNext() {
			break
		}
		s := e.prefilling[i]
		chunk, before := min(s.toCompute, budget-spent.tokens), s.held()-s.toCompute
		s.toCompute -= chunk
		spent.tokens += chunk
		spent.pairs += float64(chunk) * (float64(before) + float64(chunk)/2)
	}
	return spent
}

// admissible returns the head of the queue if it has a slot and its whole prompt fits.
func (e *Engine) admissible() *sequence {
	var head *sequence
	switch {
	case len(e.preempted) > 0:
		head = e.preempted[len(e.preempted)-1]
	case len(e.waiting) > 0:
		head = e.waiting[0]
	default:
		return nil
	}
	fits := head.held() <= e.freeCache()-len(e.decoding)
	if e.running() > 0 && (!fits || e.running() >= e.spec.Slots) {
		return nil
	}
	return head
}

func (e *Engine) admitNext() bool {
	head := e.admissible()
	switch {
	case head == nil:
		return false
	case len(e.preempted) > 0:
		e.preempted = e.preempted[:len(e.preempted)-1]
	default:
		e.waiting = e.waiting[1:]
	}
	e.admissions++
	head.admission, head.toCompute = e.admissions, max(head.held()-head.PrefixHit, 1)
	e.heldPrefilling += head.held()
	e.prefilling = append(e.prefilling, head)
	return true
}

// skipQuietSteps adds up the steps before a moment in which requests only get tokens and none ends.
func (e *Engine) skipQuietSteps(now float64) {
	decoding := len(e.decoding)
	if decoding == 0 || len(e.prefilling) > 0 || e.admissible() != nil {
		return
	}
	steps := e.decoding[decoding-1].lastStep - e.stepsDone - 1
	if decoding > 1 {
		steps = min(steps, e.freeCache()/decoding)
	}
	// Each step is longer than the one before by the cache's growth.
	first, growth := e.timeOfStep(promptWork{}), e.spec.Cached*float64(decoding)/e.speed
	linear, left := first-growth/2, now-e.clock
	steps = int(min(float64(steps), 2*left/(linear+math.Sqrt(linear*linear+2*growth*left))))
	if steps > 0 {
		mean := first + growth*float64(steps-1)/2
		e.clock += mean * float64(steps)
		e.decode(steps, mean)
		e.leftWaiting = e.queued()
		e.dropAbandoned()
		e.takeGauges()
	}
}

// decode gives each decoding request a token in each of some steps.
func (e *Engine) decode(steps int, stepTime float64) {
	tokens := steps * len(e.decoding)
	e.stepsDone += steps
	e.busy += stepTime * float64(steps)
	e.heldDecoding += tokens
	e.metrics.OutputTokens += tokens * e.tokensPerStep()
	e.metrics.TokenGap.observe(stepTime, tokens)
}

func (e *Engine) endStep() {
	e.inStep = false
	e.decode(1, e.stepTime)
	done := 0
	for done < len(e.prefilling) && e.prefilling[done].toCompute == 0 {
		e.startDecoding(e.prefilling[done])
		done++
	}
	e.prefilling = slices.Delete(e.prefilling, 0, done)
	for last := len(e.decoding) - 1; last >= 0 && e.decoding[last].lastStep <= e.stepsDone; last-- {
		e.finish(e.decoding[last])
		e.decoding = e.decoding[:last]
	}
}

// startDecoding gives a request whose prompt is done its next token.
func (e *Engine) startDecoding(s *sequence) {
	m := &e.metrics
	if s.generated == 0 {
		s.firstTokenAt = e.clock
		m.FirstToken.observe(e.clock-s.receivedAt, 1)
		m.PromptTokens += s.Prompt
		m.PrefixHits += s.PrefixHit
	} else {
		m.TokenGap.observe(e.clock-s.lastTokenAt, 1)
	}
	m.OutputTokens++
	e.heldPrefilling -= s.held()
	s.generated++
	e.heldDecoding += s.held()
	s.lastStep = e.stepsDone + s.Output - s.generated
	place, _ := slices.BinarySearchFunc(e.decoding, s, func(a, b *sequence) int { return b.lastStep - a.lastStep })
	e.decoding = slices.Insert(e.decoding, place, s)
}

func (e *Engine) finish(s *sequence) {
	e.heldDecoding -= s.Prompt + s.Output
	outcome := Outcome{ID: s.ID, FirstToken: s.firstTokenAt - s.Arrival, Whole: e.clock - s.Arrival}
	if s.Output > 1 {
		outcome.PerToken = (e.clock - s.firstTokenAt) / float64((s.Output-1)*e.tokensPerStep())
	}
	e.metrics.PerToken.observe(outcome.PerToken, 1)
	e.metrics.Request.observe(e.clock-s.receivedAt, 1)
	e.metrics.Completed++
	e.finished(outcome)
}
