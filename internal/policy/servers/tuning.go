package servers

// The numbers that trade cost against misses were chosen on the scenarios of test/bench/engines that are not
// held out. docs/design/llm-sizing.md says what each mechanism is worth.

// Spans of time are in latency windows, which are a minute by default.
const (
	// roundWindows is how often the counters are learned from, and how long a queue must stand.
	roundWindows = 0.5
	// shortWindows is the least that anything is watched for, and the average that gives the level of load.
	shortWindows = 2.0
	// settleWindows is how long the queues of an overload take to drain, and capacity to follow new evidence.
	settleWindows = 3.5
	// latelyWindows is long enough to show what a load is like.
	latelyWindows = 5.0
	// trendWindows is the average that the level is set against, to see a trend.
	trendWindows = 8.0
	// recentWindows is the memory of latencies. A p99 needs thousands of requests.
	recentWindows = 30.0
	// longWindows is the memory of what changes only with the model: prices and slots. Saved or owed misses
	// are evened out over it too.
	longWindows = 120.0
	// dayWindows is the memory of the error budget and of a surge.
	dayWindows = 24 * 60.0
)

// Prices.
const (
	// Until the counters tell, a replica is taken to be half busy with guessedBatch requests. That guess weighs as
	// much as guessWeight rounds of one pod.
	guessedBatch, guessWeight = 32.0, 0.05
	// guessedRate is the requests a second that a replica is taken to serve before it has served any.
	guessedRate = 2.0
	// A guess may be far too low for a small model. It buys mostGuessedReplicas, or doubles the fleet.
	mostGuessedReplicas = 16
)

// Load.
const (
	// trendGain is how much of a rising trend is expected to go on.
	trendGain = 0.5
	// For the few minutes of a surge, a replica can bear surgeStretch times its capacity.
	surgeStretch = 1.3
	// Room for a surge may be mostRoom times the fleet that the day's mean load needs.
	mostRoom = 10
	// More than fewBursts in a day are worth a warning.
	fewBursts = 2
)

// Capacity.
const (
	// No replica is kept busier than mostBusy, where latency is five times an empty server's and rises steeply.
	// None is kept emptier than leastBusy, where it is within 11% of an empty server's.
	mostBusy, leastBusy = 0.73, 0.1
	// A replica is planned for at most trialStep times what it has served. Misses lower that by deepestCut at once.
	trialStep, deepestCut = 1.4, 0.8
	// Any server is taken to manage fewRequests at once.
	fewRequests = 4.0
	// From fullCache on, a queue is put down to the cache.
	fullCache = 0.9
	// What the pods hold at a moment is kept watchedSwing times as far from a full cache, or full slots, as the plan is.
	watchedSwing = 1.8
	// From overfull times its capacity on, a pod is clearly beyond it.
	overfull = 1.12
	// reachDoubt is how far an empty server's latency may be overestimated from a fully busy one.
	reachDoubt = 0.4
)

// Misses.
const (
	// At the 99th percentile, the aim is that 0.9% of a day's requests miss.
	budgetUse = 0.9
	// Owed or saved misses move the share that is planned for, to between leastAllowed and mostAllowed times the aim.
	leastAllowed, mostAllowed = 0.6, 2.5
	// A fleet is swamped when swampedShare of its requests miss.
	swampedShare = 0.2
	// A queue is not taken to lose more than mostLostPerStart requests for each that it starts.
	mostLostPerStart = 20.0
)

// Counts.
const (
	// Chance alone can give one pod oddFactor times the requests of another, and oddRequests more.
	oddFactor, oddRequests = 2.5, 10.0
	// A fleet may be roundingSlack too small before it grows, and must be that much too large before it shrinks.
	roundingSlack = 0.05
)
