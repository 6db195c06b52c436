package queue

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/trigger"
)

// outlook teaches the forecast, whose work is in seconds of run time, and returns what it expects.
func (s *Learned) outlook(in plan.Input, work *Work) forecast.Outlook {
	m, flow := &work.Model, &work.Flow
	sample := forecast.Sample{
		Now: in.Clock.Now, Seconds: flow.Seconds, Arrived: flow.Arrived,
		Span: m.burstSpan(), Startup: in.Startup.Time, IsAsleep: in.Fleet.Ready == 0,
	}
	if !in.Jobs.Timed && m.ServiceBasis != estimate.Guessed {
		sample.Finished, sample.Work = flow.Completed, flow.Completed*m.Service
	}
	for _, job := range in.Jobs.Finished {
		sample.Finished += job.Count
		sample.Work += job.Count * job.Run.Seconds()
	}
	s.days.Update(sample)

	// Without exposure, pods that start when the load comes are in time.
	if in.Config.Forecast == trigger.ForecastOff || m.Exposure == 0 {
		return forecast.Outlook{}
	}
	return s.days.Outlook(forecast.Sizing{
		PerReplica: m.Slots, Slots: m.Slots, UsualSize: m.Service, Startup: in.Startup.Time,
		Ignored: in.Config.ActivationDepth,
	})
}
