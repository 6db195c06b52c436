package jobs

import (
	"time"

	"github.com/inferscale/inferscale/internal/moments"
)

const (
	// LongestGap is the most time between two readings for which half-way is a useful date.
	LongestGap = 35 * time.Second
	// readingTime is how far a timestamp may fall outside two readings, since each takes time.
	readingTime = time.Second
	// maxCount keeps sums of a garbled reply's numbers from overflowing.
	maxCount = 1 << 30
)

// Item is a running job as a Follower takes it. Its timestamps are read only when it or its attempt is new.
type Item struct {
	Job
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
	// InOrder means that they surely start in the order in which they came, and Unordered that they often do not.
	InOrder, Unordered bool
	// Newest is the timestamp of the last job that was added, or zero.
	Newest time.Time
	// Running must have every job that a worker has.
	Running []Item
	// Ended is the source's own count of jobs that ended since the previous reading, or zero if it has none.
	// It shows the jobs that came and went in between.
	Ended int
	// Lag is how long a job may be in neither Waiting nor Running, and how late Ended may count it.
	Lag time.Duration
}

// Follower works out how long each job of one queue waited and ran. The zero value is ready to use.
//
// What a reading is the first to show happened since the previous one, and is dated half-way between the
// two. The errors of that cancel out over many jobs. A source's own timestamps are used where they fit.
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
	// stamp is Ready by the producer's clock, or zero. notBefore is when the queue was last empty, by ours.
	stamp, notBefore time.Time

	attempt   int64
	sightings int
	abandoned bool
}

// interval is the time between two readings. from equals to where there is no previous one to go by.
type interval struct{ from, to time.Time }

func (i interval) length() time.Duration { return i.to.Sub(i.from) }
func (i interval) middle() time.Time     { return i.from.Add(i.length() / 2) }
func (i interval) isBlind() bool         { return i.length() == 0 }

// Advance returns the jobs that have left Running since the previous reading.
func (f *Follower) Advance(reading Reading) []Span {
	since := interval{from: f.previous, to: reading.Now}
	if since.length() < 0 || since.length() > LongestGap {
		since.from = since.to
	}
	f.previous = reading.Now
	reading.Waiting, reading.Ended = min(max(reading.Waiting, 0), maxCount), min(max(reading.Ended, 0), maxCount)

	f.skew.noteNewest(reading.Newest, since)
	finished, fresh := f.match(reading.Running, since)
	unseen := f.countUnseen(reading, len(finished), since)
	left := unseen
	for _, item := range fresh {
		if !item.Bypassed {
			left++
		}
	}
	f.line.update(reading, left, since)
	ended := f.end(finished, unseen, since)
	for _, item := range fresh {
		f.running = append(f.running, f.start(item, since, reading))
	}
	f.line.noteIfEmpty(reading)
	return ended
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

// match keeps the jobs that are still listed.
func (f *Follower) match(listed []Item, since interval) (left []followed, fresh []Item) {
	places, fresh := match(f.running, listed, func(j followed) uint64 { return j.ID }, func(j Item) uint64 { return j.ID })
	kept := make([]followed, 0, len(listed))
	for i, job := range f.running {
		if places[i] == gone {
			left = append(left, job)
			continue
		}
		item := listed[places[i]]
		if item.Attempt != job.attempt {
			job.attempt = item.Attempt
			job.Started, job.Unsure = startOf(item, since)
		}
		job.sightings++
		job.abandoned = item.Abandoned
		kept = append(kept, job)
	}
	f.running = kept
	return left, fresh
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
func (f *Follower) end(finished []followed, unseen int, since interval) (ended []Span) {
	var shortRun time.Duration
	seenOnce := 0
	for _, job := range finished {
		if job.sightings == 1 {
			seenOnce++
		}
	}
	if unseen > 0 {
		shortRun = since.length() * time.Duration(seenOnce) / time.Duration(seenOnce+unseen)
	}
	for _, job := range finished {
		job.Ended = moments.Latest(since.middle(), job.Started)
		if unseen > 0 && job.sightings == 1 {
			job.Ended = job.Started.Add(shortRun)
		}
		job.Unsure = job.Unsure || job.abandoned || since.isBlind()
		if !job.stamp.IsZero() {
			// By now the producer's clock is better known than when the job started.
			ready := moments.Latest(job.stamp.Add(-f.skew.offset()), job.notBefore)
			job.Ready, job.Earliest, job.OutOfOrder = ready, ready, false
		}
		job.Ready = moments.Earliest(job.Ready, job.Started)
		job.Earliest = moments.Earliest(job.Earliest, job.Ready)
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

func (f *Follower) start(item Item, since interval, reading Reading) followed {
	job := followed{attempt: item.Attempt, sightings: 1, abandoned: item.Abandoned}
	job.Span = Span{ID: item.ID, Name: item.Name, Ready: item.Ready, Earliest: item.Ready, Count: 1}
	job.Started, job.Unsure = startOf(item, since)
	if item.Bypassed {
		return job
	}
	isArrivalKnown := reading.InOrder || len(f.line.groups) == 1
	came := f.line.take(1)
	f.line.date(&job.Span, came)
	job.stamp, job.notBefore = item.Ready, f.line.emptyAt.Add(-reading.Lag-readingTime)
	if isArrivalKnown && !came.isBlind() && !item.Ready.IsZero() {
		f.skew.add(item.Ready, came.interval, reading.Lag)
	}
	return job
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
