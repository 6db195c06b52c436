package migrate

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// maxWait goes with an activation threshold, below which jobs would otherwise wait for ever.
const maxWait = "5m"

// size chooses between learned sizing and KEDA's target.
func (o *Object) size(t *newTrigger) {
	if t.needs.Program != nil {
		o.note("it is read as %s's queue, so running jobs count too", t.needs.Program.Title)
	}
	if t.Worker.Concurrency > 0 {
		t.Keys["concurrency"] = strconv.Itoa(t.Worker.Concurrency)
	}
	if o.learn(t) {
		return
	}
	// KEDA's target was for waiting work alone. A ScaledJob's stays, since each Job takes that much and ends.
	if t.traits.SeesRunning && !t.CountsRunning && !o.isJob {
		old := number(t.Keys["queueTarget"])
		target := old + float64(max(t.Worker.Concurrency, 1))
		t.Keys["queueTarget"] = strconv.FormatFloat(target, 'f', -1, 64)
		o.note("its target grows from %v to %v, by the jobs that a replica runs at once", old, target)
		if t.Worker.Concurrency == 0 {
			o.note("that is taken to be 1: if it is N, set concurrency to N and queueTarget to %v + N, "+
				"or running jobs ask for too many replicas", old)
		}
	}
}

// learn reports whether the trigger now has learned sizing.
func (o *Object) learn(t *newTrigger) bool {
	switch {
	case o.options.LatencyTarget == 0:
		return false
	case o.isJob:
		o.note("it keeps its target, since a ScaledJob starts a Job for each share of the queue")
		return false
	}
	learned := maps.Clone(t.Keys)
	delete(learned, "queueTarget")
	learned["latencyTarget"] = duration(o.options.LatencyTarget)
	if o.options.ServiceTime > 0 {
		learned["serviceTime"] = duration(o.options.ServiceTime)
	}
	if _, err := o.schema.Parse(learned, trigger.InManifest(t.fills...)); err != nil {
		o.note("it keeps its target: for learned sizing its source needs --service-time, since it cannot time jobs")
		return false
	}
	if !t.traits.SeesCompletions {
		o.note("the trigger's value is taken for a count of jobs, each as long as --service-time")
	}
	if t.Worker.Concurrency == 0 {
		o.note("a replica is taken to run one job at a time: if it runs more, set concurrency")
	}
	t.Keys = learned
	return true
}

// setHolds moves the waits of KEDA and the HPA into the trigger, and keeps jobs from being stranded.
func (o *Object) setHolds(t *newTrigger) {
	if depth := number(t.Keys["activationQueueDepth"]); depth >= 1 {
		t.Keys["activationMaxWait"] = maxWait
		o.note("jobs below the activation threshold now wake it after %s", maxWait)
	}
	seconds, isGiven := o.longestWait(t)
	if !isGiven || o.isJob {
		return
	}
	wait := duration(time.Duration(seconds) * time.Second)
	if t.Keys["latencyTarget"] != "" && t.traits.SeesRunning {
		o.note("its wait of %s before scaling down gives way to a learned one: to keep it, set scaleDownCooldown", wait)
		return
	}
	t.Keys["scaleDownCooldown"] = wait
}

// longestWait returns the longer of the waits that rewriteSettings takes away, and whether the user chose either.
func (o *Object) longestWait(t *newTrigger) (longest int, isAnyGiven bool) {
	add := func(wait yamldoc.Value, preset int) {
		seconds, isGiven := wait.Count()
		// Where running jobs are unseen, only these waits keep their pods. So one that was left out counts too.
		if !isGiven && !t.traits.SeesRunning {
			seconds = preset
		}
		longest, isAnyGiven = max(longest, seconds), isAnyGiven || isGiven
	}
	if o.reachesZero() {
		add(o.spec.Get("cooldownPeriod"), kedaapi.DefaultCooldownSeconds)
	}
	if !o.keepsWindow() {
		add(o.spec.Get(downWindow...), kedaapi.DefaultDownWindowSeconds)
	}
	return longest, isAnyGiven
}

// keepsWindow is true beside a cpu or memory trigger, which has no wait but the HPA's.
func (o *Object) keepsWindow() bool {
	return slices.ContainsFunc(o.spec.Get("triggers").Items(), measuresPods)
}

func (o *Object) reachesZero() bool {
	minimum, _ := o.spec.Get("minReplicaCount").Count()
	idle, hasIdle := o.spec.Get("idleReplicaCount").Count()
	return minimum == 0 || hasIdle && idle == 0
}

// number takes a key that has been validated, and is 0 for one that is left out.
func number(text string) float64 {
	value, _ := trigger.ParseNumber(text)
	return value
}

// duration writes 5m in place of 5m0s.
func duration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
