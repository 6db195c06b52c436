package workload

import (
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/panics"
)

const (
	// A steep ramp changes the answer at every sample, and each change deserves its line.
	answerBurst, answerEvery = 60, 5 * time.Second
	// A source that flaps does not.
	troubleBurst, troubleEvery = 10, time.Minute
)

// journal logs what changes from one snapshot to the next, at a bounded rate.
type journal struct {
	trigger          *Trigger
	answers, trouble *rate.Limiter
	// skipped counts the lines that were left out since the last one.
	skipped *atomic.Int64
}

func newJournal(t *Trigger) journal {
	return journal{
		trigger: t, skipped: new(atomic.Int64),
		answers: rate.NewLimiter(rate.Every(answerEvery), answerBurst),
		trouble: rate.NewLimiter(rate.Every(troubleEvery), troubleBurst),
	}
}

func (j *journal) record(previous, next *Snapshot) {
	var before Snapshot
	if previous != nil {
		before = *previous
	}
	d := &next.Decision
	if answerChanged(previous, next) {
		reasons := zap.Strings("reasons", d.Reasons())
		limiter := j.answers
		if before.Decision.Fault != "" && before.Decision.Replicas == d.Replicas {
			limiter = j.trouble
		}
		if d.Fault != "" {
			j.write(j.trouble, zap.WarnLevel, "no answer", zap.String("cause", d.Fault), reasons)
		} else {
			j.write(limiter, zap.InfoLevel, "answer changed", zap.Int("replicas", d.Replicas), zap.Bool("active", d.Active), reasons)
		}
	}
	for _, warning := range d.Warnings {
		if !slices.Contains(before.Decision.Warnings, warning) {
			j.write(j.trouble, zap.WarnLevel, "warning", zap.String("detail", warning))
		}
	}
	if d.Fault == "" {
		wasUnknown := func(s signal.Status) bool { return previous != nil && s.State == signal.Unknown }
		j.recordSignal(policy.Latency, wasUnknown(before.Observation.Latency.Status), next.Observation.Latency.Status)
		j.recordSignal(policy.Memory, wasUnknown(before.Observation.Memory.Status), next.Observation.Memory.Status)
	}
}

func (j *journal) recordSignal(name policy.Signal, wasUnknown bool, status signal.Status) {
	switch unknown := status.State == signal.Unknown; {
	case unknown && !wasUnknown:
		j.write(j.trouble, zap.WarnLevel, "signal is unknown", zap.String("signal", string(name)), zap.String("cause", status.Cause))
	case !unknown && wasUnknown:
		j.write(j.trouble, zap.InfoLevel, "signal is back", zap.String("signal", string(name)))
	}
}

func (j *journal) expired() { j.write(j.answers, zap.InfoLevel, "trigger expired") }

// contain runs work. If it panics, contain logs that and returns a cause to show to users.
func (j *journal) contain(where string, work func()) (fault string) {
	defer func() {
		if value := recover(); value != nil {
			fault = "a bug in " + where + " of inferscale: see its log"
			j.write(j.trouble, zap.ErrorLevel, "panic in "+where, panics.Fields(value)...)
		}
	}()
	work()
	return ""
}

func (j *journal) write(limiter *rate.Limiter, level zapcore.Level, message string, fields ...zap.Field) {
	if !limiter.Allow() {
		j.skipped.Add(1)
		return
	}
	t := j.trigger
	fields = append([]zap.Field{zap.String("namespace", t.Namespace), zap.String("name", t.Name), zap.String("trigger", t.ID)}, fields...)
	if skipped := j.skipped.Swap(0); skipped > 0 {
		fields = append(fields, zap.Int64("linesSkipped", skipped))
	}
	t.registry.options.Log.Log(level, message, fields...)
}
