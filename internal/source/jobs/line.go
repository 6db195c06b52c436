package jobs

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
)

// maxGroups bounds a line, at 56 bytes a group. A longer one dates its jobs less finely.
const maxGroups = 1024

// line dates waiting jobs from their number alone: the first to come is the first to leave.
type line struct {
	// groups is in the order of arrival, and length is the sum of their counts.
	groups []group
	length int
	// between has the jobs that have left the line and not yet shown up as running, since leftAt.
	between []group
	leftAt  time.Time
	// emptyAt is the last reading at which nothing waited. It may be zero.
	emptyAt time.Time
	// firstRead is when the line was first seen. Jobs that waited then count as having come then.
	firstRead time.Time
	// unordered holds until the line is next empty.
	unordered bool
}

// group is the jobs that came between two readings.
type group struct {
	interval
	count int
}

// update makes the line as long as the jobs that wait and those that are about to be taken from it.
func (l *line) update(reading Reading, left int, since interval) {
	if l.firstRead.IsZero() {
		l.firstRead = reading.Now
	}
	l.unordered = l.unordered || reading.Unordered
	if reading.Lag == 0 || since.from.Sub(l.leftAt) >= reading.Lag {
		l.between = nil
	}
	var arrived []group
	unexplained := left
	for unexplained > 0 && len(l.between) > 0 {
		first := takeFirst(&l.between, unexplained)
		arrived, unexplained = append(arrived, first), unexplained-first.count
	}

	wanted := reading.Waiting + unexplained
	for l.length > wanted {
		l.between, l.leftAt = append(l.between, l.take(l.length-wanted)), reading.Now
	}
	l.between = l.between[max(len(l.between)-maxGroups, 0):]
	if l.length < wanted {
		l.groups = append(l.groups, group{since, wanted - l.length})
	}
	l.groups, l.length = slices.Insert(l.groups, 0, arrived...), reading.Waiting+left
	if len(l.groups) > maxGroups {
		l.coarsen()
	}
}

// noteIfEmpty follows the taking of jobs, which may have waited since the line was empty before.
func (l *line) noteIfEmpty(reading Reading) {
	if reading.Waiting == 0 && len(l.between) == 0 {
		l.groups, l.emptyAt, l.unordered = nil, reading.Now, false
	}
}

// take removes the first jobs, as many as came together but no more than most.
func (l *line) take(most int) group {
	first := takeFirst(&l.groups, most)
	l.length -= first.count
	return first
}

func takeFirst(groups *[]group, most int) group {
	first := (*groups)[0]
	if first.count <= most {
		*groups = (*groups)[1:]
		return first
	}
	(*groups)[0].count -= most
	first.count = most
	return first
}

// date gives a job that was taken from the line its time of arrival.
func (l *line) date(span *Span, came group) {
	span.Ready, span.Earliest, span.OutOfOrder = came.middle(), came.from, l.unordered
	if l.unordered {
		span.Earliest = moments.Earliest(came.from, moments.Latest(l.emptyAt, l.firstRead))
	}
}

// coarsen joins neighbours, so that about half of maxGroups are left and none covers much of the line's time.
func (l *line) coarsen() {
	longest := l.groups[len(l.groups)-1].to.Sub(l.groups[0].from) / (maxGroups / 4)
	joined := append(make([]group, 0, maxGroups), l.groups[0])
	for _, next := range l.groups[1:] {
		last := &joined[len(joined)-1]
		if next.to.Sub(last.from) <= longest {
			last.to, last.count = next.to, last.count+next.count
		} else {
			joined = append(joined, next)
		}
	}
	l.groups = joined
}
