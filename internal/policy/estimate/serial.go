package estimate

import "time"

const (
	// evenGaps in a row make a finding. Jobs that end at random do that about once in 5,000 tries.
	evenGaps = 8
	// Gaps are even if the longest is under evenRatio times the shortest.
	evenRatio = 1.9
	// leastGapSamples keeps the samples' own beat from passing for that of jobs.
	leastGapSamples = 3
	// leastSerialFleet is the fewest pods among which one worker stands out.
	leastSerialFleet = 4
	// A finding ends if two jobs end within fasterGaps, or none does for silentGaps.
	fasterGaps, silentGaps = 1.25, 4
)

// serialEnds is for a source that gives only a count, as Kafka's lag is. It recognises one pod working through a
// backlog alone: the count falls by one at a time, at even gaps of a job's length. Pods that work side by side
// end their jobs together or at random. A slow drain alone proves nothing, since the jobs may just be long.
type serialEnds struct {
	// gap is the finding: the usual time between two ends, or zero.
	gap time.Duration

	// demand is from the previous reading.
	demand float64
	// fellAt is when it last fell, or when pods first had this backlog. lastGap is the time before that.
	fellAt  Moment
	lastGap time.Duration
	// longestGap stands for a job's length, if sawStart. Pods that start side by side are silent for about that long.
	longestGap time.Duration
	// sawStart means that this backlog has been watched since it had one pod or none.
	sawStart bool
	// The first end after a start from zero shows how long pods take to warm up. Otherwise they get startDeadline
	// from crowdedAt, which is when there were first enough of them.
	isFromZero bool
	crowdedAt  Moment
	streak     streak
	// broken counts the streaks that have failed. Each makes the next one longer, so that luck never suffices.
	broken int
}

type streak struct {
	gaps              int
	shortest, longest time.Duration
}

func (s *serialEnds) update(config Config, e *Estimate) {
	demand, now := e.Queue.Demand(), e.Clock.Covered
	fell := s.demand - demand
	s.demand = demand
	if demand <= 1 || e.Fleet.Serving() == 0 {
		*s = serialEnds{demand: demand, sawStart: true, isFromZero: e.Fleet.Serving() == 0}
		return
	}
	s.sawStart = s.sawStart || e.Fleet.Serving() == 1
	if !s.crowdedAt.Set && e.Fleet.Serving() >= leastSerialFleet {
		s.crowdedAt = MomentAt(now)
	}
	if !s.fellAt.Set {
		s.fellAt = MomentAt(now)
		return
	}

	gap := now - s.fellAt.At
	if s.lastGap == 0 {
		// After a restart, only a part of the first gap was seen.
		gap = max(gap, s.gap)
	}
	isFaster := fell > 1 || fell > 0 && s.lastGap > 0 && (gap+s.lastGap).Seconds() < fasterGaps*s.gap.Seconds()
	if s.gap > 0 && (isFaster || gap > silentGaps*s.gap) {
		s.gap, s.streak = 0, streak{}
		s.broken += evenGaps
	}
	if fell < 0 && e.Queue.Waiting == 0 {
		// Jobs that come at a steady beat, and each find a free pod, end at that beat too.
		s.streak = streak{}
	}
	if fell <= 0 {
		return
	}
	s.fellAt, s.lastGap = MomentAt(now), gap
	isFirstEnd := s.longestGap == 0
	s.longestGap = max(s.longestGap, gap)
	// A count that leaves out running work also falls when a new pod starts, which hides how long jobs take.
	knowsLength := config.ServiceTime > 0 || s.sawStart && e.Queue.SeesRunning
	if s.gap == 0 && !isFirstEnd && knowsLength {
		s.extendStreak(config, e, fell, gap)
	}
}

func (s *serialEnds) extendStreak(config Config, e *Estimate, fell float64, gap time.Duration) {
	if e.Fleet.Serving() < leastSerialFleet {
		s.streak = streak{}
		return
	}
	next := streak{1, gap, gap}
	if s.streak.gaps > 0 {
		next = streak{s.streak.gaps + 1, min(s.streak.shortest, gap), max(s.streak.longest, gap)}
	}
	isEven := next.longest.Seconds() < evenRatio*next.shortest.Seconds()
	if fell != 1 || gap < leastGapSamples*e.Clock.Step || !isEven {
		s.streak = streak{}
		s.broken++
		return
	}
	s.streak = next
	// Pods that started one after another also end jobs evenly, at a fraction of a job's length.
	jobLength := max(s.longestGap, config.ServiceTime)
	areWarm := s.isFromZero || e.Clock.Covered-s.crowdedAt.At >= config.StartDeadline
	if next.gaps >= evenGaps+s.broken && jobLength < 2*next.longest && areWarm {
		s.gap = (next.shortest + next.longest) / 2
	}
}
