package jobs

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// verdict says what a job is that the broker lists as running.
type verdict uint8

const (
	isRunning verdict = iota
	// isDoubtful counts as running, and teaches nothing.
	isDoubtful
	isPrefetched
	isStranded
	verdicts
)

func strandedIf(isSure bool) verdict {
	if isSure {
		return isStranded
	}
	return isDoubtful
}

// taken is when the job's worker took it, by its timestamp or else by our first sight of it.
func (j *heldJob) taken(skew time.Duration) time.Time {
	if j.Started.IsZero() {
		return j.seen
	}
	return moments.Earliest(j.seen, j.Started.Add(skew))
}

func (j *heldJob) age(now time.Time) time.Duration { return now.Sub(j.taken(0)) }

// judgeAll goes through the jobs from the oldest, so that a worker's slots go to those that it took first.
func (t *Tracker) judgeAll(held []heldJob, request *source.Request) {
	runningOn := make(map[string]int)
	for i := range held {
		job := &held[i]
		// While the API server is away, the last verdict is better than a new one.
		keepsVerdict := request.Fleet.State == signal.Unknown && job.verdict == isStranded && job.Sign != Alive
		if !keepsVerdict {
			job.verdict = t.judge(job, request.Now, runningOn[job.Worker])
		}
		if job.verdict == isRunning || job.verdict == isDoubtful {
			runningOn[job.Worker]++
		}
	}
}

// judge is the one rule for whether a job has lost its worker. older counts the jobs that the same worker is
// believed to run already.
func (t *Tracker) judge(job *heldJob, now time.Time, older int) verdict {
	takenBy := job.taken(ClockSkew)
	if job.Sign == Alive {
		takenBy = now.Add(ClockSkew)
	}
	holder, age := t.pods.holderOf(job.Worker, takenBy), job.age(now)
	switch {
	case holder == departedPod, job.Sign == Expired:
		return isStranded
	case job.Sign == Alive:
		return isRunning
	case job.Sign == Missing && holder == livePod:
		// A job that blocks its worker's event loop cannot renew its lock.
		return strandedIf(age >= week)
	case job.Sign == Missing:
		return strandedIf(holder == noPod || age >= t.rules.Patience)
	case holder == noPod:
		return strandedIf(age >= t.rules.Patience)
	}
	return t.judgeByRoom(job, holder, age, older)
}

// judgeByRoom is for a job of which nothing is known but its age, and how many others its worker has.
func (t *Tracker) judgeByRoom(job *heldJob, holder holder, age time.Duration, older int) verdict {
	// The jobs that name no worker share the slots of all the pods that are old enough to have taken them.
	isOnSomePod := job.Worker == "" && t.pods.isCurrent
	slots := t.config.Slots()
	if isOnSomePod {
		slots *= float64(t.pods.countAt(job.taken(ClockSkew)))
	}
	isSurplus := float64(older) >= slots && (isOnSomePod || job.Worker != "")

	switch {
	case age >= week && holder != livePod && !isOnSomePod:
		return isStranded
	case age >= day:
		return strandedIf(isSurplus)
	case isSurplus && t.rules.Surplus == SurplusIsAbandoned && t.config.GivenConcurrency > 0:
		return isStranded
	case isSurplus && t.rules.Surplus == SurplusIsPrefetched && t.config.KnowsSlots() && holder == livePod:
		// Any name but a pod's may be shared by many workers.
		return isPrefetched
	}
	return isRunning
}

// AbandonedWarning keeps its figures coarse, since a warning is logged each time its text changes.
func AbandonedWarning(queue string, count int, oldest time.Duration, remedy string) string {
	return fmt.Sprintf("%.80q has %s abandoned, the oldest %s old, which keeps one replica awake: %s",
		queue, coarseCount(count), coarseAge(oldest.Round(time.Minute)), remedy)
}

func overdueWarning(queue, remedy string) string {
	return fmt.Sprintf("%.80q has jobs that were taken over a day ago and count as running: unless they are, %s",
		queue, remedy)
}

// coarseCount keeps two digits.
func coarseCount(count int) string {
	unit := 1
	for count/unit >= 100 {
		unit *= 10
	}
	if unit == 1 {
		return words.Counted(count, "job")
	}
	return fmt.Sprintf("at least %d jobs", count/unit*unit)
}

func coarseAge(age time.Duration) string {
	switch {
	case age >= 2*day:
		return fmt.Sprintf("over %d days", age/day)
	case age >= 2*time.Hour:
		return fmt.Sprintf("over %d hours", age/time.Hour)
	case age >= time.Hour:
		return "over an hour"
	case age >= 10*time.Minute:
		return "over 10 minutes"
	}
	return "under 10 minutes"
}
