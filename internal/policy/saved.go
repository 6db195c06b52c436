package policy

import (
	"fmt"
	"hash/fnv"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/state/link"
	"github.com/inferscale/inferscale/internal/trigger"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Save returns what has been learned under some keys, or nil before the first sample.
func (d *Decider) Save(config *trigger.Scaling) *statev1.Trigger {
	if d.latest.IsZero() {
		return nil
	}
	saved := &statev1.Trigger{Keys: digestKeys(config)}
	d.link(link.Saving(), config, saved)
	return saved
}

// Restore returns a decider that goes on from a saved one. Keys that have changed since count as an edit.
func Restore(saved *statev1.Trigger, config *trigger.Scaling, now time.Time) (*Decider, error) {
	// Two replicas' clocks may differ either way.
	l := link.Restoring(now.Sub(time.Unix(0, saved.GetLatestDate())).Abs())
	d := new(Decider)
	d.link(l, config, saved)
	if l.Err() != nil {
		return nil, l.Err()
	}
	if !l.Within(estimate.TrustLife) {
		d.state.doubt()
	}
	return d, nil
}

func (d *Decider) link(l *link.Link, config *trigger.Scaling, saved *statev1.Trigger) {
	then, now := saved.GetKeys(), digestKeys(config)
	to := estimate.Saved{
		Link: l, Config: config,
		SameKeys:        then.GetAll() == now.GetAll(),
		SameLatency:     then.GetLatency() == now.GetLatency(),
		SameMemory:      then.GetMemory() == now.GetMemory(),
		SameSlots:       then.GetSlots() == now.GetSlots(),
		SameServiceTime: then.GetServiceTime() == now.GetServiceTime(),
	}
	link.Date(l, &d.first, &saved.FirstDate)
	link.Date(l, &d.latest, &saved.LatestDate)
	s := &d.state
	s.estimate.Link(l, link.Part(&saved.Estimate))
	to.Clock = s.estimate.Clock()
	s.queue.Link(to, link.Part(&saved.Queue))
	s.servers.Link(to, &saved.Servers)
	s.guard.Link(to, link.Part(&saved.Guard))
}

// digestKeys names its fields one by one, so that a release which adds a key drops nothing that was learned. All is
// the exception: it only decides whether a takeover is brief.
func digestKeys(config *trigger.Scaling) *statev1.Keys {
	l, e, m := config.Latency, config.Engine, config.Memory
	return &statev1.Keys{
		All: digest(fmt.Sprint(*config)),
		Latency: digest(fmt.Sprint(l.On, l.Target, l.Percentile, l.Kind, l.Window, l.MinSamples, l.Origin,
			e.FirstToken, e.PerToken, e.Request)),
		Memory:      digest(fmt.Sprint(m.On, m.High, m.Low, m.Origin)),
		Slots:       digest(fmt.Sprint(config.Slots())),
		ServiceTime: digest(config.ServiceTime.String()),
	}
}

func digest(text string) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, text)
	return hash.Sum64()
}

// doubt makes what a replica can do a first guess, as after a long absence or a new pod template.
func (s *State) doubt() {
	s.estimate.Doubt()
	s.queue.Doubt()
	s.servers.Doubt()
}
