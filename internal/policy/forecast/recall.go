package forecast

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
)

const (
	// A rise bears out another if its rate is at least the other's over alike.
	alike = 2.5
	// A pattern is believed if chance would make fewer than mostByChance a day that look as good.
	mostByChance = 0.06
	// Chance has more ways to make one that is not daily, or that takes a clock change. Each must be doubt times
	// less likely.
	doubt = 4
	// A pattern has ended once it has failed to come on endedAfter days on which it came a week before.
	endedAfter = 3
	// Expected rises that are less than joinedWithin apart are one.
	joinedWithin = 10 * time.Minute
	// A rise that nothing foretold is a surprise for surpriseDays.
	surpriseDays = 2
)

// tolerances are how far apart in the day two rises may start. A narrow one proves more with fewer days.
var tolerances = [...]time.Duration{2 * time.Minute, 8 * time.Minute, 20 * time.Minute}

// recalled is what the history says of the coming day.
type recalled struct {
	// coming is in order of time.
	coming []Expected
	// These are in work a second. A routine rise is one of a pattern.
	largestRoutine, largestSurprise float64
}

// recall takes each rise as a forecast for the same time of the coming day, and scores it against the other days.
func (h *history) recall(now time.Time) (found recalled) {
	for _, r := range h.rises {
		// A rise that is due now may be late, and is expected for as long as it lasted.
		daysBefore := int(max(now.Sub(r.start)-r.length, 0)/day) + 1
		if daysBefore > historyDays {
			continue
		}
		at := r.start.Add(time.Duration(daysBefore) * day)
		isRoutine, due := h.judge(r, at, daysBefore)
		if work := r.rate * r.size; isRoutine {
			found.largestRoutine = max(found.largestRoutine, work)
		} else if daysBefore <= surpriseDays {
			found.largestSurprise = max(found.largestSurprise, work)
		}
		// Of the week before last, only the same weekday still says when and how much.
		if due != nil && (daysBefore <= 7 || daysBefore == historyDays) {
			found.coming = append(found.coming, due.expect(r, at))
		}
	}
	found.coming = join(found.coming)
	return found
}

// judge reports whether a rise is one of a pattern. It returns the evidence if that pattern is due at a time.
func (h *history) judge(r rise, at time.Time, daysBefore int) (isRoutine bool, due *evidence) {
	perDay := h.countLike(r) / h.watchedDays()
	for _, shift := range [...]time.Duration{0, time.Hour, -time.Hour} {
		for _, tolerance := range tolerances {
			days := h.lookBack(r, at, daysBefore, shift, tolerance)
			if shift != 0 && !slices.Contains(days.outcomes[daysBefore+1:], came) {
				// Nothing shows that the clocks changed.
				continue
			}
			chance := perDay * float64(2*tolerance) / float64(day)
			byChance := perDay * days.likelihood(chance, daysBefore)
			if shift != 0 {
				byChance *= doubt
			}
			if !days.isDaily() {
				byChance *= doubt
			}
			if byChance > mostByChance {
				continue
			}
			isRoutine = true
			if days.isDue() {
				return true, new(days)
			}
		}
	}
	return isRoutine, nil
}

func (r rise) bearsOut(other rise) bool { return alike*r.rate >= other.rate }

func (h *history) countLike(r rise) (count float64) {
	for _, other := range h.rises {
		if other.bearsOut(r) {
			count++
		}
	}
	return count
}

// outcome is what happened at one time of one day.
type outcome uint8

const (
	notWatched outcome = iota
	absent
	came
)

// evidence is what happened at one time of day.
type evidence struct {
	// outcomes is by the days before the coming one, which is at 0.
	outcomes [historyDays + 1]outcome
	// size is that of the requests when they last came.
	size float64
	// lateDays counts the days on which too many of them were late, less the other days on which they came.
	lateDays int
}

// lookBack finds the rises like r at a time of day. On the days before r's own, the clocks differed by shift.
func (h *history) lookBack(r rise, at time.Time, daysBefore int, shift, tolerance time.Duration) (e evidence) {
	for ago := range e.outcomes {
		then := at.Add(-time.Duration(ago) * day)
		if ago > daysBefore {
			then = then.Add(shift)
		}
		near := h.rises[h.indexAt(then.Add(-tolerance)):h.indexAt(then.Add(tolerance))]
		if i := slices.IndexFunc(near, func(other rise) bool { return other.bearsOut(r) }); i >= 0 {
			e.outcomes[ago], e.size = came, cmp.Or(e.size, near[i].size)
			e.lateDays += cmp.Or(cmp.Compare(near[i].late, 0), -1)
		} else if h.wasWatched(then) {
			e.outcomes[ago] = absent
		}
	}
	return e
}

// likelihood is how likely it is that as many of the latest days would agree with the one daysBefore, if each did
// so by chance. It takes the run of days that is the least likely. With a chance of 1%, 2 of 3 days give 2%.
func (e *evidence) likelihood(chance float64, daysBefore int) float64 {
	least, others, agreeing := math.Inf(1), 0, 0
	for ago, result := range e.outcomes {
		if ago != daysBefore && result != notWatched && ago > 0 {
			others++
			if result == came {
				agreeing++
			}
		}
		if ago >= daysBefore && agreeing > 0 {
			least = min(least, waysToChoose(others, agreeing)*math.Pow(chance, float64(agreeing)))
		}
	}
	return least
}

func waysToChoose(from, chosen int) float64 {
	ways := 1.0
	for i := range chosen {
		ways *= float64(from-i) / float64(i+1)
	}
	return ways
}

// isDue reports whether a pattern has yet to come on the coming day.
func (e *evidence) isDue() bool { return e.outcomes[0] != came && (e.isDaily() || e.isWeekly()) }

// isDaily holds after two of the last three days that were watched, so one holiday changes nothing. It does not
// hold for a weekday, such as Saturday, on which that rule has already failed.
func (e *evidence) isDaily() bool {
	isDayOff := e.outcomes[7] == absent && e.outcomes[14] == absent && cameOn(e.outcomes[8:], 3) >= 2
	return cameOn(e.outcomes[1:], 3) >= 2 && !isDayOff
}

// isWeekly holds if it came a week ago, or if that day was an exception, and it has not ended since.
func (e *evidence) isWeekly() bool {
	failures := 0
	for ago := 1; ago <= 7 && e.outcomes[ago] != came; ago++ {
		if e.outcomes[ago] == absent && e.outcomes[ago+7] == came {
			failures++
		}
	}
	wasException := e.outcomes[14] == came && slices.Contains(e.outcomes[1:7], came)
	return failures < endedAfter && (e.outcomes[7] == came || wasException)
}

// cameOn counts the rises on the first few days that were watched.
func cameOn(outcomes []outcome, days int) (count int) {
	for _, result := range outcomes {
		if result == notWatched || days == 0 {
			continue
		}
		days--
		if result == came {
			count++
		}
	}
	return count
}

func (e *evidence) expect(r rise, at time.Time) Expected {
	expected := Expected{From: at, Until: at.Add(r.length), load: load{r.rate, r.count, e.size}, wasLate: e.lateDays >= 0}
	for ago, result := range e.outcomes {
		if result == came {
			expected.cameOn |= 1 << ago
		}
	}
	return expected
}

// join makes one of the forecasts that several days give for the same rise: from the earliest, at the highest.
func join(all []Expected) (joined []Expected) {
	slices.SortFunc(all, func(a, b Expected) int { return a.From.Compare(b.From) })
	for _, next := range all {
		if len(joined) == 0 || next.From.Sub(joined[len(joined)-1].Until) > joinedWithin {
			joined = append(joined, next)
			continue
		}
		last := &joined[len(joined)-1]
		last.Until = moments.Latest(last.Until, next.Until)
		if next.rate*next.size > last.rate*last.size {
			last.load, last.wasLate = next.load, next.wasLate
		}
		last.cameOn |= next.cameOn
	}
	return joined
}
