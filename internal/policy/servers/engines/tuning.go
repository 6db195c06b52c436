package engines

// Spans of time are in latency windows, which are a minute by default. Numbers that trade cost against misses
// were chosen on the reference scenarios and variations of test/bench/engines.

// Pace.
const (
	// roundWindows is how often the pods' counters are learned from.
	roundWindows = 0.5
	// learningWindows of served requests give a first capacity, and verdictWindows may call a target unreachable.
	learningWindows, verdictWindows = 2, 5
	// recentWindows is the memory of latencies and of cache use. A p99 needs thousands of requests.
	recentWindows = 25
	// dayWindows is the memory of the error budget, of surges and of a limit on slots.
	dayWindows = 24 * 60
)

// Prices.
const (
	// priceWindows is long, so that the fit sees several levels of load.
	priceWindows = 120
	// guessWeight is how many rows the guess counts as. For guessingWindows it still sways the fit.
	guessWeight, guessingWindows = 0.01, 10
	// Prices have drifted if they leave driftFrom of a pod's time unexplained over driftWindows. One round
	// changes them by a factor of steepestDrift at most.
	driftFrom, driftWindows, steepestDrift = 0.04, 1.5, 1.2
	// fewestSteppedTokens is the shortest output that has a gap between tokens.
	fewestSteppedTokens = 2
)

// These stand until requests have been served. They are of a mid-sized model under chat traffic.
var (
	guessedShares  = [3]float64{0.6, 0.25, 0.15}
	guessedRequest = Tokens{Prompt: 1000, Output: 250}
	guessedPrices  = Prices{Step: 0.02, Prompt: 150e-6, Output: 400e-6}
)

// Load.
const (
	// The three averages of load: one to see a jump, one for the level, and one for the trend.
	fastWindows, levelWindows, slowWindows = 0.5, 2, 8
	// mixWindows is the memory of the mean request, and noiseWindows of how much load jitters.
	mixWindows, noiseWindows = 5, 60
	// runningLeft is the share of its output that a newly running request has yet to generate.
	runningLeft = 0.7
	// At halfTrustedNoise the forecast goes half by the trend and half by the slow average.
	halfTrustedNoise = 0.35
	// A rise of over jumpDeviations times the noise is a jump, and is expected to go jumpGain times as far.
	jumpDeviations, jumpGain = 2.2, 3.5
)

// Capacity.
const (
	// No replica is kept busier than mostBusy, where latency is 3.6 times an empty server's and rises steeply.
	// None is kept emptier than leastBusy, where it is within 11% of an empty server's.
	mostBusy, leastBusy = 0.72, 0.1
	// guessedBusy stands until something is learned, and for a target that cannot be met.
	guessedBusy = 0.5
	// fullyBusy keeps 1 / (1 - busy) finite.
	fullyBusy = 0.95
	// deepestCut limits how far slow requests lower the capacity at once: a long tail overstates the overload.
	deepestCut = 0.8
	// steepness is the power by which busy minutes outweigh quiet ones.
	steepness = 4.0
	// riseWindows is how slowly a higher capacity is believed.
	riseWindows = 3
	// surgeShare of requests may miss for the few minutes of a surge.
	surgeShare = 0.2
	// reachDoubt is how far an empty server's latency may be overestimated from a fully busy one.
	reachDoubt = 0.4
)

// The KV cache and slots.
const (
	// From fullCache on, a queue is put down to the cache.
	fullCache = 0.9
	// fullDeviations widens the swing of use, since a full pod stays full for a while.
	fullDeviations = 1.1
	// swingWindows is the memory of that swing.
	swingWindows = 120
	// mostQueuedShare limits how far a queue counts as use beyond the limit.
	mostQueuedShare = 0.5
	// Until queuesToProveSlots readings show a limit, a pod is taken to have untriedFactor times the slots that
	// it has used, and at least trigger.FewestUntriedSlots.
	queuesToProveSlots, untriedFactor = 3, 1.45
)

// The error budget. At the 99th percentile the aim is that 0.92% miss.
const (
	budgetUse = 0.92
	// keepBack is the share of the aim that is saved for surges.
	keepBack = 0.2
	// Misses that were saved or are owed are spread over repayWindows, within these multiples of the aim.
	repayWindows, leastAllowed, mostAllowed = 60, 0.3, 3
	// deepestRepayment limits what is paid for owed misses to about 7% more replicas.
	deepestRepayment = 0.93
)

// Surges.
const (
	// A surge is load above its forecast by surgeFactor, and by surgeDeviations times the noise.
	surgeFactor, surgeDeviations = 1.1, 4
	// Room is first kept for firstSurge times the root of the load, and at most firstSurgeShare of the load.
	// That fades in the second half of cautionWindows, by when the budget has saved enough for a surge.
	firstSurge, firstSurgeShare, cautionWindows = 0.7, 0.6, 180
	// leastReserve is in busy replicas.
	leastReserve = 0.02
	// mostForecasts covers a start of an hour.
	mostForecasts = 120
	// Load has outrun the fleet if it is outrunFactor times its capacity and swampedShare of requests miss.
	// Queues then take recoveryWindows to drain.
	outrunFactor, swampedShare, recoveryWindows = 1.15, 0.2, 4
)

// Hot pods.
const (
	// A hot pod holds hotFactor times the usual requests and hotRequests more. Random routing stays below that.
	hotFactor, hotRequests = 2.5, 10
	// It is named once it has kept lastingShare of them for hotWindows.
	lastingShare, hotWindows = 0.9, 2
)

// Histograms.
const (
	// An empty end of a histogram is taken to hold unseenRequests.
	unseenRequests = 0.5
	// The first bucket is taken to start at its upper bound over firstBucketRatio.
	firstBucketRatio = 10
	// The slowest requests per token are short ones, which last shortRequestShare of the mean request.
	shortRequestShare = 0.25
)
