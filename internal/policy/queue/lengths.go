package queue

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Lengths says how long jobs run, in seconds, where the source times each.
type Lengths struct {
	// Timed counts the jobs that have been seen to end. The rest means nothing while it is zero.
	Timed float64
	// Percentile is the length at latencyPercentile.
	Mean, Median, Percentile, Longest float64
	// OverTarget is the share of jobs that run for longer than the target by themselves.
	OverTarget float64
	// AtMost, if set, says why these are estimates.
	AtMost string

	// long is the length that the slack leaves room for.
	long float64
}

// jobLengths is the distribution of the last jobs' run times.
type jobLengths struct {
	finished sharedHistogram
	// These sums give the mean. They fade faster than the histogram, whose tail takes more jobs.
	seconds, count float64

	summary Lengths
	// isStale means that the summary has running jobs in it, or is for an earlier target.
	isStale bool
}

func (l *jobLengths) update(config Config, e *estimate.Estimate, caution float64) {
	ended := l.add(config, e.Jobs, e.Queue.Running)
	if l.count == 0 || !e.Jobs.Timed {
		return
	}
	// Short jobs end first, so a running job that has outlasted the mean counts too.
	mean, running := l.seconds/l.count, e.Jobs.RunningFor
	for len(running) > 0 && running[len(running)-1].Seconds() <= mean {
		running = running[:len(running)-1]
	}
	if ended > 0 || len(running) > 0 || l.isStale {
		l.summarize(config, running, caution)
	}
	l.isStale = len(running) > 0
}

func (l *jobLengths) add(config Config, jobs signal.Jobs, running float64) (ended float64) {
	for _, job := range jobs.Finished {
		ended += job.Count
	}
	if ended == 0 {
		return 0
	}
	memory := tailMemoryMisses / config.Latency.MissShare()
	finished := l.finished.edit()
	finished.Fade(memory / (memory + ended))
	kept := estimate.ServiceKept(ended, running)
	l.seconds, l.count = kept*l.seconds, kept*l.count+ended
	for _, job := range jobs.Finished {
		finished.Add(job.Run.Seconds(), job.Count)
		l.seconds += job.Run.Seconds() * job.Count
	}
	l.summary.Timed += ended
	l.summary.AtMost = jobs.AtMost
	return ended
}

// summarize counts running jobs as being as long as they have run.
func (l *jobLengths) summarize(config Config, running []time.Duration, caution float64) {
	target, missShare := config.Latency.Target.Seconds(), config.Latency.MissShare()
	all, seconds := *l.finished.read(), l.seconds
	for _, age := range running {
		all.Add(age.Seconds(), 1)
		// One job that hangs for a day must not make every job look long.
		seconds += min(age.Seconds(), max(target, l.finished.read().Longest()))
	}
	s := &l.summary
	s.Mean = max(seconds/(l.count+float64(len(running))), estimate.ShortestService)
	s.Median, s.Percentile, s.Longest = all.ExceededBy(0.5), all.ExceededBy(missShare), all.Longest()
	s.OverTarget = all.ShareAbove(target)
	// An unspent budget lets more of the long jobs risk a miss.
	givenUp := min(missShare/min(caution, 1), 0.5)
	// No slack is given up for jobs that miss the target whatever is done.
	s.long = all.ExceededBy(s.OverTarget + givenUp*(1-s.OverTarget))
}

// stillRunning is how many of the running jobs can be expected to last some seconds more, going by the jobs
// that got as old. One that is older than any so far has an even chance of running for as long again.
func (l *jobLengths) stillRunning(runningFor []time.Duration, seconds float64) (jobs float64) {
	finished := l.finished.read()
	for _, age := range runningFor {
		if asOld := finished.ShareAbove(age.Seconds()); asOld > 0 {
			jobs += finished.ShareAbove(age.Seconds()+seconds) / asOld
		} else {
			jobs += age.Seconds() / (age.Seconds() + seconds)
		}
	}
	return jobs
}

// assumed stands in for the distribution where only the mean is known. Each job takes a third of the mean
// and a random time on top, which puts the p99 at 3.4 times the mean.
type assumed struct {
	// mean is zero where the target is for the first token, and longest unless longestJob is set.
	mean, longest float64
}

const fixedShareOfJob = 1.0 / 3

func assumedLengths(config Config, m Model) assumed {
	if config.Latency.Kind != trigger.LatencyRequest {
		return assumed{}
	}
	return assumed{m.Service, config.LongestJob.Seconds()}
}

func (a assumed) exceededBy(share float64) float64 {
	if a.longest > 0 {
		return a.longest
	}
	return a.mean * (fixedShareOfJob - (1-fixedShareOfJob)*math.Log(share))
}

func (a assumed) shareAbove(seconds float64) float64 {
	switch random := seconds - fixedShareOfJob*a.mean; {
	case random < 0:
		return 1
	case a.mean == 0, a.longest > 0 && seconds >= a.longest:
		return 0
	default:
		return math.Exp(-random / ((1 - fixedShareOfJob) * a.mean))
	}
}
