package redis

import (
	"math"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
)

// throttleMemory is how long past its window a rate limit that was reached is believed to bind. Readings
// can fall in the part of each window before it is reached.
const throttleMemory = time.Minute

// bullLimits are a queue's own, shared by all its workers. Zero is no limit.
type bullLimits struct {
	concurrency int64
	// starts is how many jobs may start in each window.
	starts int64
	window time.Duration
}

func bullLimitsOf(r *round, meta *goredis.SliceCmd) bullLimits {
	return bullLimits{
		concurrency: number(r.field(meta, 1)),
		starts:      number(r.field(meta, 2)),
		window:      time.Duration(number(r.field(meta, 3))) * time.Millisecond,
	}
}

func (b bullLimits) hasRate() bool { return b.starts > 0 && b.window > 0 }

// maxRunning returns the most jobs that one queue lets run, or infinity. started is the limiter's count.
func (q *bullQueue) maxRunning(request *source.Request, limits bullLimits, active int, started int64) float64 {
	most := source.NoLimit
	if limits.concurrency > 0 {
		most = float64(limits.concurrency)
	}
	if !limits.hasRate() {
		return most
	}
	if started >= limits.starts {
		q.throttled = request.Now
	}
	// Workers that reach the limit keep up with it. Otherwise a new pod must serve until the next can be ready.
	windows := 1.0
	if request.Now.Sub(q.throttled) > limits.window+throttleMemory {
		windows += math.Floor(float64(request.StartupTime) / float64(limits.window))
	}
	return min(most, float64(active)+windows*float64(limits.starts))
}
