package queue

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/trigger"
)

// outlook is the rises that replicas are started ahead for. The forecast's work is in seconds of run time.
func (s *Learned) outlook(config Config, e *estimate.Estimate, m *Model) forecast.Outlook {
	if config.Forecast == trigger.ForecastOff || m.Unreachable || s.days.LargestRoutine() == 0 {
		return forecast.Outlook{}
	}
	return s.days.Outlook(forecast.Sizing{
		PerReplica: m.Slots, Slots: m.Slots, Startup: e.Startup.Time,
		StartsInTime: s.missesAfter(config, *m, m.Delay()) < min(manyMisses*config.Latency.MissShare(), 0.5),
		Ignored:      config.ActivationDepth,
	})
}

func (s *Learned) teachForecast(in input) {
	m, flow := &in.Work.Model, &in.Work.Flow
	sample := forecast.Sample{
		Now: in.Clock.Now, Seconds: flow.Seconds, Arrived: flow.Arrived,
		Late:     flow.Waited - lateRise*in.Config.Latency.MissShare()*flow.Completed,
		Headroom: float64(s.headroom.earned()) * m.Slots / m.Service,
		Span:     m.burstSpan(), Startup: in.Startup.Time, IsAsleep: in.Fleet.Ready == 0,
	}
	if in.Foreseen > in.Fleet.Floor {
		// A forecast that works must not look needless.
		sample.Late = flow.Completed
	}
	if !in.Jobs.Timed && m.ServiceBasis != estimate.Guessed {
		sample.Finished, sample.Work = flow.Completed, flow.Completed*m.Service
	}
	for _, job := range in.Jobs.Finished {
		sample.Finished += job.Count
		sample.Work += job.Count * job.Run.Seconds()
	}
	s.days.Watch(sample)
}
