package policy

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// Learned is what learned sizing has measured, for showing.
type Learned struct {
	// Servers is set for model servers, in place of the model of a queue.
	Servers *servers.Findings
	queue   queue.Findings
	startup estimate.Startup
}

// ServiceTime is the mean time that a request runs.
func (l *Learned) ServiceTime() time.Duration {
	if l.Servers != nil {
		return l.Servers.Request.Duration
	}
	return estimate.Duration(l.queue.Model.Service)
}

// HasMeasuredServiceTime is false while ServiceTime is a guess, or comes from the trigger.
func (l *Learned) HasMeasuredServiceTime() bool {
	if l.Servers != nil {
		return l.Servers.Learned
	}
	return l.queue.Model.ServiceBasis == estimate.Measured
}

// HasMeasuredStartupTime is false while StartupTime comes from the trigger.
func (l *Learned) HasMeasuredStartupTime() bool { return l.startup.Measured }

// Lengths is the distribution of run times, where the source times each job.
func (l *Learned) Lengths() queue.Lengths { return l.queue.Lengths }

// StartupTime is the time that a pod takes to be ready.
func (l *Learned) StartupTime() time.Duration { return l.startup.Time }

// Reason tells it in words.
func (l *Learned) Reason() string {
	basis := " (from startupTime)"
	if l.startup.Measured {
		basis = " (measured)"
	}
	startup := "; a pod starts in " + words.Duration(l.startup.Time) + basis
	if l.Servers != nil {
		return l.Servers.Describe() + startup
	}
	return l.queue.Describe(startup)
}
