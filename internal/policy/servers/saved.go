package servers

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Link ties what was learned to its saved form.
func (s *Learned) Link(to estimate.Saved, field **statev1.Servers) {
	if s.memory == nil && *field == nil {
		return
	}
	l, saved := to.Link, link.Part(field)
	if l.IsRestoring() {
		now := to.Clock.Covered
		s.memory = &memory{latency: to.Config.Latency, targets: to.Config.Engine, round: round{openedAt: now}}
		s.memory.forgetPods(now)
	}
	m := s.memory
	m.linkCapacity(l, saved)
	m.linkLoad(l, saved)
	m.days.Link(l, link.Part(&saved.Forecast))
	if !l.Within(estimate.TrustLife) {
		return
	}
	m.budget.link(l, &saved.Budget)
	m.overload.surge.link(l, link.Part(&saved.Surge))
	link.Amount(l, &m.boundUntil, &saved.BoundUntil)
	if to.SameLatency {
		link.Amount(l, &m.found.Day.Requests, &saved.DayRequests)
		link.Amount(l, &m.found.Day.Late, &saved.DayLate)
		link.Array(l, m.found.Unreachable[:], &saved.Unreachable, link.Plain)
		m.prompts.usualLength.link(l, link.Part(&saved.UsualPrompt))
		m.prompts.share.link(l, link.Part(&saved.LongPromptShare))
	}
}

func (m *memory) linkCapacity(l *link.Link, saved *statev1.Servers) {
	if l.IsRestoring() {
		m.found.Learned = saved.GetCapacity() != nil
	}
	if m.found.Learned {
		m.found.Capacity.link(l, link.Part(&saved.Capacity))
	}
	m.fit.link(l, link.Part(&saved.Prices))
	link.Amount(l, &m.slots.most, &saved.MostSlots)
	link.Amount(l, &m.slots.reachedAt, &saved.SlotsReachedAt)
	link.Amount(l, &m.slots.queues, &saved.QueuesAtMostSlots)
	link.Amount(l, &m.watched, &saved.WatchedWindows)
	link.Amount(l, &m.taught, &saved.TaughtWindows)
	m.shown.link(l, link.Part(&saved.Shown))
	m.recent.link(l, link.Part(&saved.Recent))
}

func (m *memory) linkLoad(l *link.Link, saved *statev1.Servers) {
	t := &m.traffic
	t.mix.link(l, link.Part(&saved.Mix))
	if l.Within(estimate.LoadLife) {
		t.fast.link(l, link.Part(&saved.Fast))
		t.level.link(l, link.Part(&saved.Level))
		t.slow.link(l, link.Part(&saved.Slow))
		t.settled.link(l, link.Part(&saved.Settled))
		link.Amount(l, &t.age, &saved.LoadAgeWindows)
		link.Amount(l, &m.overload.recoveredAt, &saved.RecoveredAt)
		m.overload.loadBefore.link(l, link.Part(&saved.LoadBeforeOverload))
	}
}

func (c *Capacity) link(l *link.Link, saved *statev1.Capacity) {
	c.tokens.link(l, link.Part(&saved.Tokens))
	link.Text(l, &c.Limit, &saved.Limit)
	link.Amount(l, &c.Objective, &saved.Objective)
	l.Require(c.Objective < objectives)
	link.Amount(l, &c.slots, &saved.Slots)
	link.Amount(l, &c.safeCache, &saved.SafeCache)
	link.Amount(l, &c.safeSlots, &saved.SafeSlots)
}

func (f *priceFit) link(l *link.Link, saved *statev1.Prices) {
	link.Amount(l, &f.prompt, &saved.Prompt)
	link.Amount(l, &f.output, &saved.Output)
	link.Plain(l, &f.isOneStep, &saved.IsOneStep)
	link.Amount(l, &f.promptPrompt, &saved.PromptPrompt)
	link.Signed(l, &f.promptOutput, &saved.PromptOutput)
	link.Amount(l, &f.outputOutput, &saved.OutputOutput)
	link.Signed(l, &f.promptSteps, &saved.PromptSteps)
	link.Signed(l, &f.outputSteps, &saved.OutputSteps)
}

func (r *record) link(l *link.Link, saved *statev1.Record) {
	r.work.link(l, link.Part(&saved.Work))
	r.tails.link(l, &saved.Tails)
}

func (w *work) link(l *link.Link, saved *statev1.Work) {
	link.Amount(l, &w.seconds, &saved.Seconds)
	w.tokens.link(l, link.Part(&saved.Tokens))
	link.Amount(l, &w.cached, &saved.Cached)
	link.Amount(l, &w.started, &saved.Started)
	link.Amount(l, &w.completed, &saved.Completed)
	link.Amount(l, &w.gaps, &saved.Gaps)
	link.Amount(l, &w.gapSeconds, &saved.GapSeconds)
	link.Amount(l, &w.firstTokenSeconds, &saved.FirstTokenSeconds)
	link.Amount(l, &w.cache.sum, &saved.CacheSum)
	link.Amount(l, &w.cache.squares, &saved.CacheSquares)
	link.Amount(l, &w.slots.sum, &saved.SlotsSum)
	link.Amount(l, &w.slots.squares, &saved.SlotsSquares)
}

// link allows for a surge, in which one kind of token may have fallen.
func (t *tokens) link(l *link.Link, saved *statev1.Tokens) {
	link.Signed(l, &t.prompt, &saved.Prompt)
	link.Signed(l, &t.output, &saved.Output)
}

func (m *mean) link(l *link.Link, saved *statev1.Mean) {
	link.Amount(l, &m.weight, &saved.Weight)
	link.Amount(l, &m.sum, &saved.Sum)
}

func (t *tails) link(l *link.Link, saved *[]*statev1.Tail) {
	link.Array(l, t[:], saved, func(l *link.Link, one *tail, saved **statev1.Tail) {
		link.List(l, one, &link.Part(saved).Buckets, linkBucket)
	})
}

func linkBucket(l *link.Link, bucket *signal.Bucket, saved *statev1.Bucket) {
	link.Amount(l, &bucket.Above, &saved.Above)
	link.Amount(l, &bucket.AtMost, &saved.AtMost)
	link.Amount(l, &bucket.Count, &saved.Count)
}

// Doubt keeps the capacity and the prices as a first guess, and drops the evidence behind them.
func (s *Learned) Doubt() {
	if s.memory == nil {
		return
	}
	m := *s.memory
	m.fit = priceFit{prices: m.fit.prices}
	m.recent, m.taught, m.slots, m.prompts = record{}, 0, slotLimit{}, longPrompts{}
	s.memory = &m
}
