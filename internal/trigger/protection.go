package trigger

import (
	"cmp"
	"errors"
	"strings"
	"time"
)

// Protection is a value of protectBusyPods.
type Protection uint8

const (
	// ProtectNever leaves the choice of pod to Kubernetes.
	ProtectNever Protection = iota
	// ProtectAuto has idle pods go first where it can, and keeps a busy pod if its job could outlast the
	// grace period.
	ProtectAuto
	// ProtectAlways keeps every pod that holds a job, and is an error where it cannot.
	ProtectAlways
)

// LongJobFactor is how many times the mean a long job is taken to run, where only the mean is known.
const LongJobFactor = 2

func parseProtection(text string) (Protection, error) {
	if strings.EqualFold(text, "auto") {
		return ProtectAuto, nil
	}
	isOn, err := ParseBool(text)
	switch {
	case err != nil:
		return ProtectNever, errors.New("not a choice: write auto, true or false")
	case isOn:
		return ProtectAlways, nil
	}
	return ProtectNever, nil
}

// SparesBusyPods reports whether sources should trace work to pods.
func (s *Scaling) SparesBusyPods() bool { return s.ProtectBusyPods != ProtectNever }

// RunsJobs reports whether the work is a broker's jobs. Requests to a model server are not: they end within
// the grace period, and a load balancer keeps every pod busy, so sparing those would pin the fleet.
func (s *Scaling) RunsJobs() bool {
	return s.Traits.WaitsUpstream && !s.Traits.HoldsRequests && s.Traits.PodMetricKey == ""
}

// StatedLongestJob is how long a job may run, by the keys alone. It is zero if they do not say.
func (s *Scaling) StatedLongestJob() time.Duration {
	return cmp.Or(s.LongestJob, LongJobFactor*s.ServiceTime)
}
