package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

const (
	// historyDays are compared with the coming one.
	historyDays = 14
	// historyLength is a day more, since that comparison starts from a time of today.
	historyLength = (historyDays + 1) * day
	// mostRises allows for one each hour.
	mostRises, mostGaps = 400, 50
	// shortestGap is the least time without counts that could hide a rise.
	shortestGap = 2 * time.Minute
)

// history is the rises of the last two weeks, and when none could have been seen. Its slices are in order of
// time, and are replaced and never changed.
type history struct {
	rises []rise
	// first and latest are the ends of the time that was watched, but for the gaps.
	first, latest time.Time
	gaps          []gap
}

type gap struct{ from, until time.Time }

// noteWatched reports whether the sample follows a gap, or a clock that was set back.
func (h *history) noteWatched(s Sample) (hadGap bool) {
	from := s.Now.Add(-estimate.Duration(s.Seconds))
	unwatched := from.Sub(h.latest)
	switch {
	case h.first.IsZero() || s.Now.Before(h.first):
		*h = history{first: s.Now}
	case unwatched >= shortestGap:
		h.noteGap(h.latest, from)
	}
	h.latest = s.Now
	return unwatched.Abs() >= shortestGap
}

func (h *history) noteGap(from, until time.Time) {
	if until.After(from) {
		h.gaps = append(slices.Clip(h.gaps[max(len(h.gaps)+1-mostGaps, 0):]), gap{from, until})
	}
}

// add drops a small or old rise if there are too many.
func (h *history) add(r rise) {
	h.rises = append(slices.Clone(h.rises[:h.indexAt(r.start)]), r)
	if len(h.rises) <= mostRises {
		return
	}
	worth := func(old rise) float64 { return old.rate / float64(7*day+r.start.Sub(old.start)) }
	least := slices.MinFunc(h.rises, func(a, b rise) int { return cmp.Compare(worth(a), worth(b)) })
	h.rises = slices.DeleteFunc(h.rises, func(old rise) bool { return old == least })
}

// forgetOld also drops the rises that a clock which was set back has put in the future.
func (h *history) forgetOld(now time.Time) {
	oldest := now.Add(-historyLength)
	h.rises = h.rises[h.indexAt(oldest):h.indexAt(now)]
	for len(h.gaps) > 0 && h.gaps[0].until.Before(oldest) {
		h.gaps = h.gaps[1:]
	}
}

// indexAt is that of the first rise that did not start before a time.
func (h *history) indexAt(at time.Time) int {
	index, _ := slices.BinarySearchFunc(h.rises, at, func(r rise, at time.Time) int { return r.start.Compare(at) })
	return index
}

// wasWatched reports whether a rise that started at a time would have been seen.
func (h *history) wasWatched(at time.Time) bool {
	hides := func(g gap) bool { return at.After(g.from.Add(-shortestGap)) && at.Before(g.until.Add(shortestGap)) }
	return at.After(h.first) && at.Before(h.latest) && !slices.ContainsFunc(h.gaps, hides)
}

// watchedDays is the length of the history without its gaps, and at least a day.
func (h *history) watchedDays() float64 {
	oldest := h.latest.Add(-historyLength)
	watched := min(h.latest.Sub(h.first), historyLength)
	for _, g := range h.gaps {
		watched -= max(min(g.until.Sub(g.from), g.until.Sub(oldest)), 0)
	}
	return max(float64(watched)/float64(day), 1)
}
