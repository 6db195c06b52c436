package forecast

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

// Load rises when it passes riseFactor times its peak of the baseMinutes that ended one pod's start ago. A planner
// follows anything slower or smaller by itself.
const (
	riseFactor  = 1.5
	baseMinutes = 30
	// A start is taken to last from leastStartMinutes to mostStartMinutes.
	leastStartMinutes, mostStartMinutes = 2, 15
	// longestWait is how long the requests of a rise are waited for, to learn their size.
	longestWait = 2 * time.Hour
)

// rise is load that grew faster than new pods could follow.
type rise struct {
	start time.Time
	// length ends when pods that were asked for at the start would have caught up.
	length time.Duration
	load
	// late adds up Sample.Late.
	late float64
}

// load is what came in a rise.
type load struct {
	// rate is the peak in requests a second, and count all the requests.
	rate, count float64
	// size is the work of a mean request, or zero if none finished.
	size float64
}

// watcher follows the arrival rate.
type watcher struct {
	rate float64
	// peaks is a ring that holds the highest rate of each minute, up to the Unix minute in minute.
	peaks  [baseMinutes + mostStartMinutes + 1]float32
	minute int64
	// blindUntil is when there will be peaks to compare with.
	blindUntil time.Time

	// routineAt is when a rise that recurs ended, if it is the latest. trough is the lowest rate since.
	routineAt time.Time
	trough    float64

	// current is the latest rise, until as many requests have finished as it brought.
	current        rise
	isRising       bool
	finished, work float64
}

func startMinutes(s Sample) int64 {
	return min(max(int64(s.Startup/time.Minute)+1, leastStartMinutes), mostStartMinutes)
}

// restart follows a time that was not watched. It returns the rise that this cuts short, if there is one.
func (w *watcher) restart(s Sample) *rise {
	ended := w.end()
	*w = watcher{}
	if !s.IsAsleep {
		w.blindUntil = s.Now.Add(time.Duration(startMinutes(s)+1) * time.Minute)
	}
	return ended
}

// add returns a rise once all is known of it.
func (w *watcher) add(s Sample) (ended *rise) {
	w.average(s)
	isAboveBase := w.rate > 0 && w.rate > riseFactor*w.base(s)
	if isAboveBase && s.Arrived > 0 && !w.isRising && s.Now.After(w.blindUntil) {
		ended = w.end()
		w.current, w.isRising, w.routineAt = rise{start: s.Now}, true, time.Time{}
	}
	r := &w.current
	if r.start.IsZero() {
		return nil
	}

	w.finished += s.Finished
	w.work += s.Work
	r.late += s.Late
	if w.isRising {
		r.length, r.rate, r.count = s.Now.Sub(r.start), max(r.rate, w.rate), max(r.count+s.Arrived, 1)
		w.isRising = isAboveBase && r.length < longestWait || r.length < time.Duration(startMinutes(s))*time.Minute
	}
	if !w.isRising && (w.finished >= r.count || s.Now.Sub(r.start) > longestWait) {
		return w.end()
	}
	return ended
}

// end returns nil if no rise is being followed.
func (w *watcher) end() *rise {
	ended := w.current
	if ended.start.IsZero() {
		return nil
	}
	if w.finished > 0 {
		ended.size = w.work / w.finished
	}
	w.current, w.isRising, w.finished, w.work = rise{}, false, 0, 0
	return &ended
}

func (w *watcher) average(s Sample) {
	const negligible = 1e-9
	w.rate += estimate.SampleWeight(s.Seconds, s.Span) * (s.Arrived/s.Seconds - w.rate)
	if w.rate < negligible {
		w.rate = 0
	}
	w.trough = min(w.trough, w.rate)
	// The ring never reaches back to before 1970.
	minute := s.Now.Unix()/60 + int64(len(w.peaks))
	for passed := max(w.minute, minute-int64(len(w.peaks))) + 1; passed <= minute; passed++ {
		*w.peakOf(passed) = 0
	}
	w.minute = minute
	*w.peakOf(minute) = max(*w.peakOf(minute), float32(w.rate))
}

func (w *watcher) peakOf(minute int64) *float32 { return &w.peaks[minute%int64(len(w.peaks))] }

// base is the rate that the pods which are ready now could have been started for.
func (w *watcher) base(s Sample) float64 {
	var highest float32
	for ago := range int64(baseMinutes) {
		highest = max(highest, *w.peakOf(w.minute - startMinutes(s) - ago))
	}
	if s.Now.Sub(w.routineAt) < (baseMinutes+mostStartMinutes)*time.Minute {
		// The pods of a rise that recurs leave with its load, so they are not there for a like one after it.
		return min(float64(highest), max(alike*w.trough, s.Headroom, float64(highest)/alike/riseFactor))
	}
	return float64(highest)
}
