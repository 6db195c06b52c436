package queue

import "time"

// These are the numbers behind learned sizing's estimates that are set by reasoning. fitted.go has the rest,
// and docs/design/queue-sizing.md the rule.

// A request may always wait for a tenth of the target, for a third where the long jobs are only a guess, and
// for half if the target is for its first token.
const leastSlackDivisor, guessedSlackDivisor, firstTokenSlackDivisor = 10, 3, 2

// reaction is the mean seconds until the HPA acts on an answer, which it reads every 15 s.
const reaction = 8

// Job lengths.
const (
	// The distribution of lengths holds enough jobs for tailMemoryMisses of them to lie beyond the
	// percentile: about 1,000 for a p99.
	tailMemoryMisses = 10
	// The long jobs have been seen once the jobs that were timed allow for missesToSeeTail misses.
	missesToSeeTail = 3
	// requestsToJudgeTarget must have been timed before a target is called unreachable.
	requestsToJudgeTarget = 3
)

// Arrivals.
const (
	// peakMemory is how long after a peak in load another is expected.
	peakMemory = 15 * time.Minute
	// busyRateMemory is the seconds of work that the arrival rate after a wake is judged by.
	busyRateMemory = 3600
	// leastBurstSpan is the fewest seconds over which samples can show a rate.
	leastBurstSpan = 10
	// silentArrivals ends a rate: after a silence in which it would have brought this many requests, it
	// is no longer believed.
	silentArrivals = 3
)

// The forecast is acted on if a cold start would make manyMisses times the allowed share of requests late, or if
// lateRise times that share were late in a rise.
const manyMisses, lateRise = 10, 2

// Idle spells.
const (
	// idleMargin covers the width of a histogram's bucket, so that spells of one length are all outlasted.
	idleMargin = 1.1
	// Cold starts are judged by a budget of at least leastWakeRequests, so that a new trigger can afford a
	// start that is very unlikely to miss.
	leastWakeRequests = 10
	// A pod that would have to outlast longestIdle stays for good.
	longestIdle = 24 * time.Hour
	// A burst is too large for a warm pod from overwhelmed times the requests that it can start in time.
	overwhelmed = 1.25
	// futileMemory is the seconds of idle spells over which those with the other outcome fade.
	futileMemory = 12 * 3600
)

// Running work that the source cannot see.
const (
	// unseenRunFactor is how many mean requests such work is taken to run for.
	unseenRunFactor = 3
	// unseenFadeServices is the least time, in mean requests, over which it then fades.
	unseenFadeServices = 4
	// unseenFirstShare is how full a fleet that is found running is taken to be.
	unseenFirstShare = 0.7
	// Below leastUnseenWork requests, the guess has faded to nothing.
	leastUnseenWork = 0.2
)

// A replica's capacity.
const (
	// capacityRecovery is how slowly, in seconds, a replica that once filled early is trusted with more.
	capacityRecovery = 6 * 3600
	// capacityServices is the time, in mean requests, that the estimate takes to follow a change.
	capacityServices = 2
	// The estimate never falls below concurrency over leastCapacityDivisor, whatever a stalled pod shows.
	leastCapacityDivisor = 16
)

// Misses.
const (
	// The budget covers budgetMemory seconds, or the requests that allow budgetMemoryMisses if that is more.
	budgetMemory, budgetMemoryMisses = 24 * 3600, 50
	// settlingMisses are added to a budget before spending is judged by it, so that the first miss is no alarm.
	settlingMisses = 5
	// TrustedAfter is when a budget that goes unspent counts in full.
	TrustedAfter = 4 * time.Hour
	// No more than mostDebt budgets count as spent, and the pressure stops at mostPressure.
	mostDebt, mostPressure = 2.5, 4
	// leastWaitingShare of the budget is left for waiting, however many jobs miss by their length alone.
	leastWaitingShare = 0.2
	// slowMissShare of the allowed misses may come from slow requests before latency votes.
	slowMissShare = 0.7
	// percentileMisses times the allowed misses stand in for those behind a percentile that is over the target.
	percentileMisses = 2
	// queuedSlackDivisor: work is queueing in earnest once it has waited for half the slack.
	queuedSlackDivisor = 2
)
