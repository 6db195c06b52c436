package servers

import (
	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// teachForecast counts as arrivals the requests that have left, and the growth of those in hand, so that an
// overload cannot hide them. Its work is in tokens.
func (m *memory) teachForecast(in sample, served *work, lost float64) {
	seen := forecast.Sample{
		Now: in.Clock.Now, Span: in.duration(1).Seconds(), Startup: in.Startup.Time, IsAsleep: in.Fleet.Ready == 0,
		Arrived: served.completed + lost + in.Queue.Demand() - m.demand, Finished: served.completed, Work: served.sum(),
	}
	isWhole := !in.Engines.Partial && !in.Queue.Partial && in.Queue.State != signal.Unknown
	if isWhole && m.wasWhole {
		seen.Seconds = in.sinceLast.Seconds()
	}
	m.days.Watch(seen)
	m.demand, m.wasWhole = in.Queue.Demand(), isWhole
}

// reliesOnForecast reports a recurring rise that is more than one replica can serve.
func (m *memory) reliesOnForecast(in sample) bool {
	return in.config.Forecast != trigger.ForecastOff && m.days.LargestRoutine() > m.found.Capacity.tokens.sum()
}

func (m *memory) outlook(in sample) forecast.Outlook {
	if in.config.Forecast == trigger.ForecastOff || !m.found.Learned {
		return forecast.Outlook{}
	}
	return m.days.Outlook(forecast.Sizing{
		PerReplica: m.found.Capacity.tokens.sum(), Slots: 1, Startup: in.Startup.Time, Ignored: in.config.ActivationDepth,
	})
}
