package source

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// RollCall applies the one rule for a reading that adds up several members, such as pods. A member
// that gives no value makes the reading a lower bound. After Hold it is left out, with a warning, but
// only while another member answers: an outage of all must never turn into an empty queue.
//
// Each read calls Begin, then Present or Absent for each member that should answer, then End.
type RollCall[K comparable] struct {
	// Hold is the trigger's unknownHold.
	Hold time.Duration
	// Members names them in the plural, as in "pods".
	Members string

	now time.Time
	// absentSince has the members that are absent in this read, and earlier those of the previous one.
	absentSince, earlier map[K]time.Time
	present              int
	awaited, overdue     absences
}

type absences struct {
	count      int
	firstCause error
}

func (a *absences) add(more absences) {
	a.count += more.count
	a.firstCause = cmp.Or(a.firstCause, more.firstCause)
}

// Attendance is the outcome of a roll call.
type Attendance struct {
	// Status is Known if no member is awaited, and otherwise a lower bound if any is present.
	Status signal.Status
	// Awaited members keep the reading from being Known. Those that are LeftOut no longer do.
	Present, Awaited, LeftOut int
	// Warning is set while a member is left out.
	Warning string
}

// Begin starts a read.
func (r *RollCall[K]) Begin(now time.Time) {
	r.now = now
	r.earlier, r.absentSince = r.absentSince, nil
	r.present, r.awaited, r.overdue = 0, absences{}, absences{}
}

// Present records a member that gave its value.
func (r *RollCall[K]) Present() { r.present++ }

// Absent records a member that gave none. cause should name it. Absent reports whether the member has
// now been absent for Hold without a break.
func (r *RollCall[K]) Absent(member K, cause error) (overdue bool) {
	since, wasAbsent := r.earlier[member]
	if !wasAbsent {
		since = r.now
	}
	if r.absentSince == nil {
		r.absentSince = make(map[K]time.Time, len(r.earlier))
	}
	r.absentSince[member] = since

	overdue = r.now.Sub(since) >= r.Hold
	if overdue {
		r.overdue.add(absences{1, cause})
	} else {
		r.awaited.add(absences{1, cause})
	}
	return overdue
}

// End returns the outcome of this read.
func (r *RollCall[K]) End() Attendance {
	r.earlier = nil
	awaited, leftOut := r.awaited, r.overdue
	if r.present == 0 {
		awaited.add(leftOut)
		leftOut = absences{}
	}
	result := Attendance{Status: signal.OK(), Present: r.present, Awaited: awaited.count, LeftOut: leftOut.count}
	if leftOut.count > 0 {
		result.Warning = "left out after unknownHold: " + leftOut.firstCause.Error()
	}
	switch {
	case awaited.count == 1:
		result.Status = signal.Failed("%v", awaited.firstCause)
	case awaited.count > 1:
		result.Status = signal.Failed("%d %s give no reading, among them %v",
			awaited.count, r.Members, awaited.firstCause)
	}
	result.Status.Partial = awaited.count > 0 && r.present > 0
	return result
}
