package pods

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// frozenAfter is far longer than any engine's step.
const frozenAfter = 2 * time.Minute

var errFrozen = fmt.Errorf("its gauges look frozen, showing work while no counter has moved for %.0f minutes: restart the pod", frozenAfter.Minutes())

// member is what reads remember of one pod.
type member struct {
	listing
	target *target
	stop   context.CancelFunc

	// promoted is when the pod was first seen ready, if it was seen before that. Until a scrape that
	// began later has had its chance, the pod still counts as starting.
	promoted time.Time
	// unlistedSince is when the pod left a list that may be wrong to drop it.
	unlistedSince time.Time

	latest result
	age    time.Duration
	// expected means that the pod's silence is a failure.
	expected bool
	frozen   bool
	// still holds the gauges as they have been since stillSince, with no counter moving.
	still      gauges
	stillSince time.Time
	// servedAt is when a summary last grew.
	servedAt time.Time
	// faultySince is when each signal's current fault began.
	faultySince [signalKinds]time.Time
}

func (m *member) String() string {
	if m.pod != "" {
		return "pod " + m.pod
	}
	return "pod " + m.endpoint.String()
}

// enrol makes the members match the roster. It returns the targets that the read must wait for:
// pods that may have been working for long.
func (r *reader) enrol(listed roster, now time.Time) (awaited []*target) {
	present := make(map[podKey]bool, len(listed.pods))
	for _, entry := range listed.pods {
		present[entry.podKey] = true
		m, known := r.members[entry.podKey]
		if !known {
			m = r.start(entry)
		}
		switch {
		case !known && !r.listed:
			if entry.phase != signal.PodStarting {
				awaited = append(awaited, m.target)
			}
		case !known || m.phase == signal.PodStarting && entry.phase != signal.PodStarting:
			m.promoted = time.Now()
		}
		m.listing, m.unlistedSince = entry, time.Time{}
	}
	for key, m := range r.members {
		if !present[key] && !r.keepsUnlisted(m, listed, now) {
			m.stop()
			_, grown := m.target.take()
			r.unreported.add(grown)
			delete(r.members, key)
		}
	}
	r.listed = listed.doubt == nil
	return awaited
}

func (r *reader) start(entry listing) *member {
	ctx, stop := context.WithCancel(r.life)
	t := &target{
		scraper: r.scraper, tried: make(chan struct{}),
		client: scrape.NewClient(r.env.Network, entry.endpoint, settingsOf(r.config).Token),
	}
	m := &member{listing: entry, target: t, stop: stop}
	r.members[entry.podKey] = m
	r.workers.Go(func() { t.loop(ctx) })
	return m
}

// keepsUnlisted holds on to the last known pods while Kubernetes is away. DNS drops a pod that is
// overloaded or draining, so one that left DNS is followed for as long as it shows work.
func (r *reader) keepsUnlisted(m *member, listed roster, now time.Time) bool {
	if r.discovery == nil {
		return listed.doubt != nil && len(listed.pods) == 0
	}
	m.phase, m.unlistedSince = signal.PodTerminating, cmp.Or(m.unlistedSince, now)
	return m.busy() && now.Sub(m.unlistedSince) < r.config.UnknownHold
}

func (m *member) busy() bool {
	return m.latest.faults.Queue == nil && !m.frozen && (m.latest.waiting+m.latest.running > 0 || m.latest.occupied)
}

// collect takes every pod's latest result, and returns the members in a steady order.
func (r *reader) collect(now time.Time) []*member {
	// The next result is due an interval after the last, and gets as long as a read would.
	staleAfter := r.env.Interval + max(r.env.Interval, source.ReadTimeout)
	members := slices.SortedFunc(maps.Values(r.members), func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.name, b.name), a.endpoint.Address.Compare(b.endpoint.Address))
	})
	for _, m := range members {
		latest, grown := m.target.take()
		r.unreported.add(grown)
		if m.age = time.Since(latest.ended); latest.ended.IsZero() || latest.answered && m.age > staleAfter {
			latest = result{faults: modelserver.AllFaults(scrape.ErrTimeout)}
		}
		warmingUp := latest.faults.Queue != nil && latest.began.Before(m.promoted) && time.Since(m.promoted) <= staleAfter
		m.expected = serves(m.phase) && !warmingUp
		m.watch(latest, grown, now)
	}
	return members
}

// watch notes whether the pod moves. A failed scrape shows nothing either way.
func (m *member) watch(latest result, grown growth, now time.Time) {
	if grown.summarized > 0 {
		m.servedAt = now
	}
	if latest.faults.Queue == nil {
		moved := latest.gauges != m.still || grown.progressed || grown.completed > 0
		if moved || !latest.canFreeze || latest.waiting+latest.running == 0 {
			m.still, m.stillSince = latest.gauges, now
		}
	}
	m.frozen = latest.faults.Queue == nil && now.Sub(m.stillSince) >= frozenAfter
	m.latest = latest
}
