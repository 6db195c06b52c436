package forecast

import (
	"fmt"
	"iter"
	"math/bits"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

const (
	// Pods are asked for slowStart times a start ahead, and margin more. That is for the HPA, which can only double
	// a fleet every 15 s, and for a rise that comes early.
	slowStart, margin = 1.2, 3 * time.Minute
	// spare is room for a rise that is larger than any before it.
	spare = 1.1
	// namedDays is the most earlier days that a reason lists.
	namedDays = 3
)

// Expected is a rise of the coming day.
type Expected struct {
	// From and Until are the earliest that it has started, and the latest that it has ended.
	From, Until time.Time
	load
	// cameOn has bit n set if it came n days before.
	cameOn uint16
	// wasLate means that too many of its requests were late on at least half of those days.
	wasLate bool
}

// Sizing is what a planner knows of its replicas now.
type Sizing struct {
	// PerReplica is the work that one can do in a second, and Slots the requests that it is sure to run at once.
	PerReplica, Slots float64
	Startup           time.Duration
	// StartsInTime means that pods which wait for a rise should be in time. They are then started ahead only for
	// one that has shown otherwise.
	StartsInTime bool
	// A rise of no more requests than Ignored gets no replica.
	Ignored float64
}

// Outlook is the coming day. The zero value expects nothing.
type Outlook struct {
	// coming is in order of time. It is shared, and must not be changed.
	coming []Expected
	most   int
	sizing Sizing
}

// Outlook sizes the coming rises.
func (l *Learned) Outlook(sizing Sizing) Outlook {
	return Outlook{coming: l.recalled.coming, most: estimate.MaxReplicas, sizing: sizing}
}

// LimitTo asks for no more than some replicas.
func (o *Outlook) LimitTo(replicas int) { o.most = min(o.most, replicas) }

// replicas is the fleet for a rise.
func (o *Outlook) replicas(e Expected) int {
	s := &o.sizing
	if e.count <= s.Ignored || s.StartsInTime && !e.wasLate {
		return 0
	}
	forWork := estimate.ReplicasFor(spare*e.rate*e.size, s.PerReplica)
	return min(forWork, estimate.ReplicasFor(e.count, s.Slots), o.most)
}

// StartsAt is when the replicas for a rise are asked for.
func (o *Outlook) StartsAt(e Expected) time.Time {
	return e.From.Add(-margin - estimate.Duration(slowStart*o.sizing.Startup.Seconds()))
}

// Floor returns the replicas that are wanted at a time, and the rise that they are for.
func (o *Outlook) Floor(now time.Time) (replicas int, cause Expected) {
	for e, wanted := range o.Ahead(now) {
		if now.Before(o.StartsAt(e)) {
			break
		}
		if wanted > replicas {
			replicas, cause = wanted, e
		}
	}
	return replicas, cause
}

// Ahead yields the rises that are not over and get replicas, in order of time, with those replicas.
func (o *Outlook) Ahead(now time.Time) iter.Seq2[Expected, int] {
	return func(yield func(Expected, int) bool) {
		for _, e := range o.coming {
			if replicas := o.replicas(e); replicas > 0 && now.Before(e.Until) && !yield(e, replicas) {
				return
			}
		}
	}
}

// Reason is like "a rise to 12 requests a second is expected at 09:00 UTC, as on Tue 5 Jan, Mon 4 Jan".
func (e Expected) Reason() string {
	var days []string
	for ago := 1; ago <= historyDays && len(days) < namedDays; ago++ {
		if e.cameOn&(1<<ago) != 0 {
			days = append(days, e.From.UTC().AddDate(0, 0, -ago).Format("Mon 2 Jan"))
		}
	}
	if more := bits.OnesCount16(e.cameOn) - len(days); more > 0 {
		days = append(days, "and "+words.Counted(more, "earlier day"))
	}
	return fmt.Sprintf("a rise to %s requests a second is expected at %s, as on %s",
		words.Rate(e.rate), e.From.UTC().Format("15:04 MST"), strings.Join(days, ", "))
}
