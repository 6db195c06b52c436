package pods

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// minLongestGap keeps a short latencyWindow from dropping the completions of a brief silence.
const minLongestGap = time.Minute

// pod is what a reader remembers of one pod.
type pod struct {
	listing
	// startedAt is when the pod was seen to finish starting. It is zero for one that was found running.
	startedAt time.Time
	// history is nil until the pod answers, which keeps thousands of dead addresses cheap.
	history *history
	// hasShownQueue stays set once the pod has served a queue of its own.
	hasShownQueue bool

	// The fields below describe the present read.
	latest  observation
	age     time.Duration
	overdue bool
	// expected means that the pod's silence is a fault.
	expected bool
}

func (p *pod) String() string {
	if p.name != "" {
		return "pod " + p.name
	}
	return "pod " + p.id.Endpoint.String()
}

func (p *pod) busy() bool {
	return p.latest.faults.Queue == nil && !p.frozen() && (p.latest.demand() > 0 || p.latest.occupied)
}

// follow makes the members match the roster, and notes the pods that have just come up.
func (r *reader) follow(listed roster, now time.Time) []*member {
	listings := listed.pods
	listings = append(listings, r.stillRead(listed, now)...)
	ids := make([]poll.ID, len(listings))
	for i, entry := range listings {
		ids[i] = entry.id
	}
	members := r.members.Follow(ids)
	for i, member := range members {
		pod, phase := &member.State, listings[i].phase
		// A new member's phase is PodStarting, the zero value.
		foundRunning := pod.id == poll.ID{} && !r.knewAllPods
		if pod.phase == signal.PodStarting && phase != signal.PodStarting && !foundRunning {
			pod.startedAt = now
		}
		if pod.phase != signal.PodReady && phase == signal.PodReady {
			member.ForgetTimeouts()
		}
		pod.listing = listings[i]
	}
	r.knewAllPods = listed.doubt == nil
	return members
}

// refresh asks for each pod's next scrape, which is for the next read. It waits only for pods that may
// have been working for long and have no result, as on the first read.
func (r *reader) refresh(ctx context.Context, members []*member, now time.Time) {
	for _, member := range members {
		member.RefreshLater(now, r.interval)
	}
	for _, member := range members {
		pod := &member.State
		mayHaveWorkedLong := pod.phase != signal.PodStarting && !r.justStarted(pod, now)
		if mayHaveWorkedLong && member.Latest().At.IsZero() {
			member.Wait(ctx)
		}
	}
}

// justStarted lasts until the pod's next scrape is due, and then as long as a read would wait for it.
func (r *reader) justStarted(p *pod, now time.Time) bool {
	return now.Sub(p.startedAt) <= r.interval+max(r.interval, source.ReadTimeout)
}

// collect takes every pod's latest result.
func (r *reader) collect(members []*member, now time.Time) []*pod {
	pods := make([]*pod, len(members))
	for i, member := range members {
		pod, result := &member.State, member.Latest()
		pod.latest = r.observe(pod, result)
		pod.age, pod.overdue = result.Age(now), result.Overdue
		failedWhileStarting := pod.latest.faults.Queue != nil && result.At.Before(pod.startedAt)
		warmingUp := failedWhileStarting && r.justStarted(pod, now)
		pod.hasShownQueue = pod.hasShownQueue || pod.latest.faults.Queue == nil
		pod.expected = mustAnswer(pod.phase) && !warmingUp && (!pod.isWorker() || pod.hasShownQueue)
		pods[i] = pod
	}
	findHangs(pods)
	return pods
}

// observe returns what a result says of its pod. If the page is new, it also takes the page's growth.
func (r *reader) observe(p *pod, result poll.Result[*modelserver.Reading]) observation {
	if result.Err != nil {
		if p.history != nil {
			p.history.wasSilent = true
		}
		return observation{faults: modelserver.AllFaults(result.Err)}
	}
	if p.isWorker() && result.Value.Repeats {
		p.hasShownQueue = false
		return observation{faults: modelserver.AllFaults(errRepeats)}
	}
	if p.history == nil {
		longestGap := r.interval + max(r.config.Latency.Window, minLongestGap)
		p.history = &history{preset: r.scraper.preset, longestGap: longestGap}
	}
	if result.Value != p.history.page {
		r.unreported.add(p.history.advance(result.Value, result.At))
	}
	return p.history.latest
}
