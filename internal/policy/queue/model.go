package queue

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Model is a workload as learned sizing sees it. Its times are in seconds.
type Model struct {
	// Service is the mean time that a request runs.
	Service      float64
	ServiceBasis estimate.Basis
	// LongJob is the run time that the slack leaves room for. It is zero if the target is for the first token.
	LongJob      float64
	LongJobBasis estimate.Basis
	// Startup is the time that a pod takes to be ready.
	Startup float64
	// Slots is how many requests a replica runs at once.
	Slots float64

	// Target is the latency target, and TargetService the part of it that a mean request spends running:
	// none, if the target is for the first token.
	Target, TargetService float64
	// Slack is how long a request may wait. SlackIsLeast means that long jobs would leave it less, and SlackCut
	// is the share that has been taken off it because of misses.
	Slack, SlackCut float64
	SlackIsLeast    bool
	Budget          Budget
	// Exposure runs from 0, when a cold start fits in the slack, to 1, when it ends well after it.
	Exposure float64
	// Unreachable is set when a mean request takes longer than the target by itself.
	Unreachable bool

	Tuning *Tuning
}

func (s *Learned) model(config Config, startup estimate.Startup) Model {
	t := config.tuning()
	m := Model{
		Tuning: t, Startup: startup.Time.Seconds(), Slots: s.capacity.slots(config),
		Target: config.Latency.Target.Seconds(), Budget: s.misses.budget.estimate(config),
	}
	m.Service, m.ServiceBasis = s.service.Estimate(config.Config)
	// A drain may be slow for other reasons than long jobs, so it never makes a target unreachable.
	isDrained := m.ServiceBasis != estimate.Measured && s.drain.estimate() > 0
	if isDrained {
		m.Service, m.ServiceBasis = s.drain.estimate(), estimate.Measured
	}
	if lengths := &s.lengths.summary; lengths.Timed > 0 {
		m.Service, m.ServiceBasis = lengths.Mean, estimate.Measured
	}

	if config.Latency.Kind == trigger.LatencyRequest {
		m.TargetService = m.Service
		m.LongJob, m.LongJobBasis = s.longJob(config, m)
	}
	m.setSlack()

	serviceIsSure := max(s.service.Timed, s.lengths.summary.Timed) >= requestsToJudgeTarget || config.ServiceTime > 0
	m.Unreachable = serviceIsSure && !isDrained && m.TargetService >= m.Target
	if m.Unreachable {
		// No wait meets the target, so the aim is only to keep up.
		m.Slack = m.Service + m.Delay()
	} else {
		m.Exposure = estimate.Clamp(t.ExposureSlope*(m.Delay()/m.Slack-t.ExposureStart), 0, 1)
	}
	return m
}

func (m *Model) setSlack() {
	least := m.Target / leastSlackDivisor
	if m.LongJobBasis == estimate.Guessed {
		least = m.Target / guessedSlackDivisor
	}
	slack := m.Tuning.UsableTarget*m.Target - m.LongJob
	if m.LongJob == 0 {
		slack = m.Target / firstTokenSlackDivisor
	}
	m.SlackIsLeast = slack < least
	m.SlackCut = 1 - 1/(1+m.Tuning.SlackCut*max(m.Budget.Pressure, 0))
	m.Slack = max(slack, least) * (1 - m.SlackCut)
}

// longJob trusts longestJob until enough jobs have been timed exactly for a long one to be among them.
func (s *Learned) longJob(config Config, m Model) (float64, estimate.Basis) {
	lengths, given := &s.lengths.summary, config.LongestJob.Seconds()
	hasSeenTail := lengths.AtMost == "" && lengths.Timed*config.Latency.MissShare() >= missesToSeeTail
	switch {
	case lengths.Timed > 0 && (hasSeenTail || lengths.long >= given):
		return max(lengths.long, estimate.ShortestService), estimate.Measured
	case given > 0:
		return given, estimate.Given
	}
	return assumedLengths(config, m).exceededBy(config.Latency.MissShare()), estimate.Guessed
}

// Delay is the time from when a replica is needed until it serves.
func (m Model) Delay() float64 { return m.Startup + reaction }

// Each span of an average of the arrival rate covers at least one request's run.

func (m Model) latestSpan() float64 { return m.Startup/2 + m.Service }

// RecentSpan is the time over which Arrivals.Recent is averaged.
func (m Model) RecentSpan() float64 { return m.Startup + m.Service }

// SurgeSpan is the time over which Arrivals.Surge is averaged.
func (m Model) SurgeSpan() float64 { return m.Service + m.Tuning.SurgeSlacks*m.Slack }

// burstSpan is about the time within which a burst must be served. It does not move with the budget.
func (m Model) burstSpan() float64 { return max(m.Target/2, m.Service, leastBurstSpan) }

// expectedWait is the longer of the wait that the queue's length implies and the wait that is seen.
func (m Model) expectedWait(e *estimate.Estimate) float64 {
	serving := e.Fleet.Serving()
	if serving == 0 || e.Queue.Waiting == 0 {
		return 0
	}
	implied := e.Queue.Waiting * m.Service / (float64(serving) * m.Slots)
	return max(implied, e.Queue.OldestAge.Seconds())
}
