package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Link ties the history to its saved form. Its dates are real, so it stays true however old it is.
func (l *Learned) Link(to *link.Link, saved *statev1.Forecast) {
	h := &l.history
	if !to.IsRestoring() {
		// A rise that is still being followed is saved as it stands.
		copied := *l
		copied.keep(copied.watcher.end())
		h = &copied.history
	}
	link.Date(to, &h.first, &saved.FirstDate)
	link.Date(to, &h.latest, &saved.LatestDate)
	link.List(to, &h.gaps, &saved.Gaps, func(to *link.Link, g *gap, saved *statev1.Gap) {
		link.Date(to, &g.from, &saved.FromDate)
		link.Date(to, &g.until, &saved.UntilDate)
	})
	link.List(to, &h.rises, &saved.Rises, linkRise)
	isInOrder := slices.IsSortedFunc(h.rises, func(a, b rise) int { return a.start.Compare(b.start) })
	to.Require(isInOrder && len(h.rises) <= mostRises && len(h.gaps) <= mostGaps)
}

// linkRise leaves out needless digits, which would double the size of the saved state.
func linkRise(to *link.Link, r *rise, saved *statev1.Rise) {
	start, seconds := r.start.Unix(), r.length.Seconds()
	link.Amount(to, &start, &saved.StartUnixSeconds)
	link.Amount(to, &seconds, &saved.Seconds)
	link.Amount(to, &r.rate, &saved.Rate)
	link.Amount(to, &r.count, &saved.Count)
	link.Amount(to, &r.size, &saved.Size)
	link.Signed(to, &r.late, &saved.Late)
	if to.IsRestoring() {
		to.Require(seconds < day.Seconds())
		r.start, r.length = time.Unix(start, 0), time.Duration(seconds)*time.Second
		return
	}
	for _, figure := range []*float32{&saved.Rate, &saved.Count, &saved.Size, &saved.Late} {
		// This rounds to 8 significant bits.
		*figure = math.Float32frombits((math.Float32bits(*figure) + 1<<15) &^ (1<<16 - 1))
	}
}
