package latency

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// A generation holds generationJobs, or enough for generationMisses to lie beyond the percentile.
	generationJobs, generationMisses = 500, 5
	// longestGeneration ends a generation of a queue that has few jobs.
	longestGeneration = 12 * time.Hour
)

// recentJobs holds the latency of the last jobs, however slowly they come. Queues of long jobs finish too
// few within latencyWindow for a percentile. The jobs are in two generations, and the older one goes whole.
type recentJobs struct {
	older, newer generation
	// reading is kept until a job ends, since most samples of such a queue bring none.
	reading signal.Latency
}

type generation struct {
	opened time.Time
	times  Histogram
	late   float64
	// highestBound is the longest of the times that are upper bounds.
	highestBound time.Duration
}

func (r *recentJobs) observe(config trigger.Latency, now time.Time, jobs signal.Jobs) signal.Latency {
	age := now.Sub(r.newer.opened)
	enough := max(generationJobs, generationMisses/config.MissShare())
	isFull := r.newer.times.Count() >= enough && age >= config.Window
	if isFull || age >= max(longestGeneration, config.Window) {
		r.older, r.newer = r.newer, generation{opened: now}
	} else if len(jobs.Finished) == 0 {
		return r.reading
	}
	for _, job := range jobs.Finished {
		took := job.Wait + job.Run + job.Margin
		r.newer.times.Add(took.Seconds(), job.Count)
		if jobs.AtMost != "" {
			r.newer.highestBound = max(r.newer.highestBound, took)
		}
		if took > config.Target {
			r.newer.late += job.Count
		}
	}
	r.reading = r.summarize(config)
	return r.reading
}

func (r *recentJobs) summarize(config trigger.Latency) signal.Latency {
	times := r.older.times
	times.Join(&r.newer.times)
	if times.Count() < float64(max(config.MinSamples, 1)) {
		return tooFew()
	}
	seconds, basis := times.ExceededBy(config.MissShare()), signal.FromJobs
	// Bounds that are below both the percentile and the target change neither figure.
	highestBound := max(r.older.highestBound, r.newer.highestBound)
	if highestBound > config.Target || highestBound.Seconds() >= secondsAt(math.Floor(position(seconds))) {
		// A bound must hold wherever the jobs lie in their bucket.
		seconds, basis = min(secondsAt(math.Floor(position(seconds))+1), times.Longest()), signal.FromJobBounds
	}
	took := time.Duration(seconds * float64(time.Second))
	return signal.Latency{
		Status: signal.OK(), Basis: basis, Value: took, Above: took, AtMost: took,
		Requests: times.Count(), WithinTarget: max(1-(r.older.late+r.newer.late)/times.Count(), 0),
	}
}

// bucketsOf rounds the jobs' latencies, but never across the target. It leaves out their margins, which
// could keep a fleet that steps by these buckets from ever shrinking.
func bucketsOf(jobs []signal.Job, target time.Duration) (buckets []signal.Bucket) {
	for _, job := range jobs {
		took := job.Wait + job.Run
		bucket := signal.Bucket{Above: roundDown(max(took-1, 0)), AtMost: roundUp(took), Count: job.Count}
		if took > target {
			bucket.Above = max(bucket.Above, target)
		} else {
			bucket.AtMost = min(bucket.AtMost, target)
		}
		buckets = Merge(buckets, []signal.Bucket{bucket})
	}
	return buckets
}
