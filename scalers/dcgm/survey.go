package dcgm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/refresh"
	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	noLabels = "no exporter names the pod on a device: set DCGM_EXPORTER_KUBERNETES=true, " +
		"and KUBERNETES_VIRTUAL_GPUS=true for shared GPUs, and check that dcgmAddresses is a headless Service"
	noMemorySeries = "a device of the pod has no memory series: export " + usedMetric + " and " + freeMetric +
		", and for MIG check the exporter's log"

	warnAnonymous = "dcgm: GPU memory may not cover every pod, because a GPU in use has no pod label: " +
		"set DCGM_EXPORTER_KUBERNETES=true, and check that the exporter reaches the kubelet"
	warnSilent  = "dcgm: an exporter does not answer and is left out: check the pods behind dcgmAddresses"
	warnLeftOut = "dcgm: GPU memory leaves out pods that have had no reading for unknownHold: " +
		"check that their nodes' exporters answer, label devices with pods and export memory series"
)

// survey gathers one read's exporters into the mean over the workload's pods.
type survey struct {
	*reader
	ours  func(name string) bool
	ready map[string]bool

	found map[string]usage
	// lost holds the pods last seen on an exporter that is now silent.
	lost map[string]bool
	// failure is the first exporter's that matters, or failing that any exporter's.
	failure, anyFailure string
	// unseen counts the exporters that have never answered, and are still waited for.
	unseen int

	answered            int
	labelled, anonymous bool
	age                 time.Duration
}

func (s *survey) add(exporter *refresh.Server[node], now time.Time) {
	if exporter.Err == nil {
		s.answered++
		s.labelled = s.labelled || len(exporter.Value.pods) > 0
		s.anonymous = s.anonymous || exporter.Value.anonymous
	}
	holdsOurs := false
	for name, use := range exporter.Value.pods[s.namespace] {
		switch {
		case !s.ours(name):
		case exporter.Err == nil:
			s.found[name], s.age = s.found[name].plus(use), max(s.age, exporter.Age(now))
		default:
			s.lost[name], holdsOurs = true, true
		}
	}
	if exporter.Err != nil {
		s.addSilent(exporter.Endpoint, fmt.Sprintf("exporter %s: %v", exporter.Endpoint, exporter.Err), holdsOurs, !exporter.Answered)
	}
}

// addUnlisted takes an error in finding the exporters as one more that has never answered.
func (s *survey) addUnlisted(err error) {
	if err != nil {
		s.addSilent(scrape.Endpoint{}, "dcgmAddresses: "+err.Error(), false, true)
	}
}

func (s *survey) addSilent(endpoint scrape.Endpoint, failure string, holdsOurs, neverAnswered bool) {
	s.anyFailure = cmp.Or(s.anyFailure, failure)
	unseen := neverAnswered && s.silentExporters.Missing(endpoint) < s.hold
	if holdsOurs || unseen && s.failure == "" {
		s.failure = failure
	}
	if unseen {
		s.unseen++
	}
}

// coverage counts the workload's pods by what is known of them.
type coverage struct {
	// sum is over the read pods.
	sum                    float64
	read, missing, leftOut int
	// unreachable counts the pods that may be behind a silent exporter.
	unreachable int
	blind       bool
}

func (s *survey) cover() (c coverage) {
	pods := s.ready
	if pods == nil {
		// Without a list of pods, any node that has not been seen may hold one.
		pods, c.unreachable = maps.Clone(s.lost), s.unseen
		for name := range s.found {
			pods[name] = true
		}
	}
	// In order, so that every replica adds up to the very same figure.
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		use, found := s.found[name]
		c.blind = c.blind || use.blind
		switch {
		case found && !use.blind:
			c.sum += use.used / use.total
			c.read++
		case s.missingPods.Missing(name) >= s.hold:
			c.leftOut++
		default:
			c.missing++
			if !found && s.anyFailure != "" {
				c.unreachable++
			}
		}
	}
	return c
}

func (s *survey) sample() source.Sample {
	c := s.cover()
	byPrefix := s.ready == nil
	memory := signal.Memory{Status: s.status(c, byPrefix && s.unseen > 0)}
	if memory.HasValue() {
		// A pod behind a silent exporter counts as zero, so that a fault cannot raise the mean.
		memory.Used, memory.Age = c.sum/float64(c.read+c.unreachable), s.age
	}
	sample := source.Sample{Memory: memory}
	if s.anonymous && (byPrefix || c.missing+c.leftOut > 0) {
		sample.Warnings = append(sample.Warnings, warnAnonymous)
	}
	if s.anyFailure != "" && memory.State != signal.Unknown {
		sample.Warnings = append(sample.Warnings, warnSilent)
	}
	if c.leftOut > 0 && c.read > 0 {
		sample.Warnings = append(sample.Warnings, warnLeftOut)
	}
	return sample
}

// status is given whether there may be pods that nobody has named.
func (s *survey) status(c coverage, mayBeMore bool) signal.Status {
	pods := c.read + c.missing + c.leftOut
	cause := cmp.Or(s.failure, s.anyFailure, noLabels)
	if c.blind && c.unreachable == 0 {
		cause = noMemorySeries
	}
	switch {
	case s.answered == 0:
		return signal.Failed("%s", cause)
	case pods == 0 && !mayBeMore && (s.labelled || !s.anonymous):
		return signal.Nothing("no GPU belongs to a pod whose name starts with dcgmPodPrefix")
	case pods == 0:
		return signal.Failed("%s", cause)
	case c.read == 0:
		return signal.Failed("GPU memory covers 0 of %d pods: %s", pods, cause)
	case c.missing > 0:
		return signal.Incomplete("GPU memory covers %d of %d pods: %s", c.read, pods, cause)
	case mayBeMore:
		return signal.Incomplete("GPU memory may not cover every pod: %s", cause)
	}
	return signal.OK()
}
