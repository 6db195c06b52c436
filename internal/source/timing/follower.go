// Package timing works out how long each job of a queue waited and ran, from the ids that a source lists
// at each reading. It knows no broker.
//
// What a reading is the first to show happened since the previous one, and is dated half-way between the
// two. The errors of that cancel out over many jobs. A source's own timestamps are used where they fit.
package timing

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// LongestGap is the most time between two readings for which half-way is a useful date.
	LongestGap = 35 * time.Second
	// readingTime is how far a timestamp may fall outside two readings, since each takes time.
	readingTime = time.Second
	// maxCount keeps sums of a garbled reply's numbers from overflowing.
	maxCount = 1 << 30
)

// Item is a job that a worker has.
type Item struct {
	// ID may be listed twice, for two jobs that are alike.
	ID uint64
	// Name is passed on to the job's Span.
	Name uint64
	// Ready is when the job could first have started, and Started when its worker took it. Either may be
	// zero, or come from a clock that is wrong. They are read only when the job or its attempt is new.
	Ready, Started time.Time
	// Attempt changes when a job starts again without leaving the list.
	Attempt int64
	// Bypassed means that the job was not among the waiting ones, and that Ready is to be believed.
	Bypassed bool
	// Abandoned means that its worker has died, so its time says nothing of its length.
	Abandoned bool
}

// Reading is a queue at one moment.
type Reading struct {
	Now time.Time
	// Waiting counts the jobs that could start now.
	Waiting int
	// Unordered means that they may not start in the order in which they came.
	Unordered bool
	// Running must have every job that a worker has.
	Running []Item
	// Ended is the source's own count of jobs that ended since the previous reading, or zero if it has none.
	// It shows the jobs that came and went in between.
	Ended int
	// Lag is how long a job may be in neither Waiting nor Running, and how late Ended may count it.
	Lag time.Duration
}

// Follower follows one queue from reading to reading. The zero value is ready to use.
type Follower struct {
	previous time.Time
	line     line
	skew     skew
	// running is in the order in which the jobs were first seen.
	running []followed
	// uncounted is the jobs that were seen to end and that Ended has yet to count, until countedBy.
	uncounted int
	countedBy time.Time
}

type followed struct {
	Span
	attempt   int64
	sightings int
	abandoned bool
}

// interval is the time between two readings. from equals to where there is no previous one to go by.
type interval struct{ from, to time.Time }

func (i interval) length() time.Duration { return i.to.Sub(i.from) }
func (i interval) middle() time.Time     { return i.from.Add(i.length() / 2) }
func (i interval) isBlind() bool         { return i.length() == 0 }

// Read is Advance for a source whose running jobs all run.
func (f *Follower) Read(reading Reading) signal.Jobs {
	ended := f.Advance(reading)
	return Report(ended, f.RunningFor(), OutOfOrder)
}

// Advance returns the jobs that have left Running since the previous reading.
func (f *Follower) Advance(reading Reading) []Span {
	since := interval{from: f.previous, to: reading.Now}
	if since.length() < 0 || since.length() > LongestGap {
		since.from = since.to
	}
	f.previous = reading.Now
	reading.Waiting, reading.Ended = min(max(reading.Waiting, 0), maxCount), min(max(reading.Ended, 0), maxCount)

	gone, fresh := f.match(reading.Running, since)
	unseen := f.countUnseen(reading, len(gone), since)
	left := unseen
	for _, item := range fresh {
		if !item.Bypassed {
			left++
		}
	}
	f.line.update(reading, left, since)
	ended := f.end(gone, unseen, since)
	for _, item := range fresh {
		f.running = append(f.running, f.start(item, since, reading.Lag))
	}
	f.line.noteIfEmpty(reading)
	return ended
}

// Unknown returns the places in ids of the jobs that are not being followed, so that a source reads
// each job's timestamps once.
func (f *Follower) Unknown(ids []uint64) (places []int) {
	known := make(map[uint64]bool, len(f.running))
	for i := range f.running {
		known[f.running[i].ID] = true
	}
	for i, id := range ids {
		if !known[id] {
			places = append(places, i)
		}
	}
	return places
}

// RunningFor is as of the last reading. For a job that was first seen in mid-run it is a lower bound.
func (f *Follower) RunningFor() (ages []time.Duration) {
	for i := range f.running {
		if job := &f.running[i]; !job.abandoned {
			ages = append(ages, max(f.previous.Sub(job.Started), 0))
		}
	}
	return ages
}

// match keeps the jobs that are still listed. Of several that are alike, the oldest is taken to end first.
func (f *Follower) match(listed []Item, since interval) (gone []followed, fresh []Item) {
	unmatched := make(map[uint64][]Item, len(listed))
	for _, item := range listed {
		unmatched[item.ID] = append(unmatched[item.ID], item)
	}
	take := func(id uint64) (item Item, found bool) {
		alike := unmatched[id]
		if len(alike) == 0 {
			return item, false
		}
		unmatched[id] = alike[1:]
		return alike[0], true
	}
	kept := make([]followed, 0, len(listed))
	for _, job := range slices.Backward(f.running) {
		item, found := take(job.ID)
		if !found {
			gone = append(gone, job)
			continue
		}
		if item.Attempt != job.attempt {
			job.attempt = item.Attempt
			job.Started, job.Unsure = startOf(item, since)
		}
		job.sightings++
		job.abandoned = item.Abandoned
		kept = append(kept, job)
	}
	slices.Reverse(kept)
	slices.Reverse(gone)
	f.running = kept
	for _, item := range listed {
		if item, found := take(item.ID); found {
			fresh = append(fresh, item)
		}
	}
	return gone, fresh
}

// countUnseen returns the jobs that started and ended between the two readings.
func (f *Follower) countUnseen(reading Reading, seen int, since interval) int {
	if since.isBlind() || since.from.After(f.countedBy) {
		f.uncounted = 0
	}
	if seen > 0 {
		f.countedBy = reading.Now.Add(reading.Lag)
	}
	unseen := reading.Ended - seen - f.uncounted
	f.uncounted = max(-unseen, 0)
	if since.isBlind() {
		return 0
	}
	return max(unseen, 0)
}

// end dates the jobs that are gone, and adds those that were never seen. Of ten jobs that take a tenth of
// an interval each, one is seen and seems to take all of it. So such jobs share their time with the unseen.
func (f *Follower) end(gone []followed, unseen int, since interval) (ended []Span) {
	var shortRun time.Duration
	seenOnce := 0
	for _, job := range gone {
		if job.sightings == 1 {
			seenOnce++
		}
	}
	if unseen > 0 {
		shortRun = since.length() * time.Duration(seenOnce) / time.Duration(seenOnce+unseen)
	}
	for _, job := range gone {
		job.Ended = moments.Latest(since.middle(), job.Started)
		if unseen > 0 && job.sightings == 1 {
			job.Ended = job.Started.Add(shortRun)
		}
		job.Unsure = job.Unsure || job.abandoned || since.isBlind()
		ended = append(ended, job.Span)
	}
	for unseen > 0 {
		came := f.line.take(unseen)
		unseen -= came.count
		span := Span{Started: since.middle(), Ended: since.middle().Add(shortRun), Count: came.count, Unseen: true}
		f.line.date(&span, came)
		ended = append(ended, span)
	}
	return ended
}

func (f *Follower) start(item Item, since interval, lag time.Duration) followed {
	span := Span{ID: item.ID, Name: item.Name, Ready: item.Ready, Earliest: item.Ready, Count: 1}
	span.Started, span.Unsure = startOf(item, since)
	if !item.Bypassed {
		cameTogether := f.line.cameTogether()
		came := f.line.take(1)
		f.line.date(&span, came)
		if !item.Ready.IsZero() {
			if cameTogether {
				f.skew.add(item.Ready.Sub(came.middle()), came.length()+lag+readingTime)
			}
			// No job has waited since before the queue was last empty.
			ready := moments.Latest(item.Ready.Add(-f.skew.offset()), f.line.emptyAt.Add(-lag-readingTime))
			span.Ready, span.Earliest, span.OutOfOrder = ready, ready, false
		}
	}
	span.Ready = moments.Earliest(span.Ready, span.Started)
	span.Earliest = moments.Earliest(span.Earliest, span.Ready)
	return followed{Span: span, attempt: item.Attempt, sightings: 1, abandoned: item.Abandoned}
}

// startOf is unsure of a job that is first seen in mid-run, unless it has a timestamp.
func startOf(item Item, since interval) (started time.Time, unsure bool) {
	stamp := item.Started
	if since.isBlind() && !stamp.IsZero() {
		return moments.Earliest(stamp, since.to), false
	}
	if stamp.After(since.from.Add(-readingTime)) && stamp.Before(since.to.Add(readingTime)) {
		return stamp, false
	}
	return since.middle(), since.isBlind()
}
