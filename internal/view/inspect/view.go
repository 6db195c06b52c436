package inspect

import (
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/workload"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	// maxViewBytes, passed by at most one trigger or workload, keeps replies under gRPC's 4 MiB.
	maxViewBytes = 1 << 20
	// maxTextBytes cuts a text that quotes a very long key.
	maxTextBytes = 2 << 10

	notSampled = "the first sample has not finished"
)

// Summary is the workload's view without its episodes and late jobs, and its triggers' metadata and changes.
func (w Workload) Summary(now time.Time) *inferscalev1.Workload {
	return w.view(func(t Trigger) *inferscalev1.Trigger { return t.summary(now) })
}

// Detail is the workload's whole view. Its triggers are in the workload's order.
func (w Workload) Detail(now time.Time) *inferscalev1.Workload {
	detail := w.view(func(t Trigger) *inferscalev1.Trigger {
		view := t.summary(now)
		view.Metadata = make(map[string]string, len(t.Metadata))
		for key, value := range t.Metadata {
			view.Metadata[key] = text(value)
		}
		for _, change := range t.Changes() {
			view.Changes = append(view.Changes, changeView(change))
		}
		return view
	})
	detail.Episodes = w.Episodes()
	for _, job := range w.Jobs.Late(now) {
		view := jobView(job.Job, job.AtMost)
		view.Id = text(job.Name)
		detail.LateJobs = append(detail.LateJobs, view)
	}
	return detail
}

func (w Workload) view(convert func(Trigger) *inferscalev1.Trigger) *inferscalev1.Workload {
	view := &inferscalev1.Workload{
		Namespace: text(w.Namespace), Name: text(w.Name), DesiredReplicas: countIf(w.Desired()),
		Paused: w.IsPaused(), OverBudget: w.IsOverBudget(),
	}
	view.LastHour, view.LastDay = scoreView(w.History.LastHour()), scoreView(w.History.LastDay())
	size := 0
	for _, t := range w.Shown {
		if size >= maxViewBytes {
			view.OmittedTriggers++
			continue
		}
		converted := convert(t)
		size += proto.Size(converted)
		view.Triggers = append(view.Triggers, converted)
	}
	return view
}

func (t Trigger) summary(now time.Time) *inferscalev1.Trigger {
	view := &inferscalev1.Trigger{Id: t.ID, FromFile: t.Pinned(), Superseded: t.Superseded}
	if !t.Pinned() {
		view.LastCallTime = timestamppb.New(t.Called)
	}
	if t.Snapshot == nil {
		view.Decision = &inferscalev1.Decision{Fault: notSampled, Summary: notSampled}
		return view
	}
	if since := t.LearningSince(); !since.IsZero() {
		view.LearningSinceTime = timestamppb.New(since)
	}
	view.SampleTime = timestamppb.New(t.ReadAt)
	view.Decision = decisionView(&t.Snapshot.Decision, t.Snapshot.At)
	view.Fleet = t.fleetView()
	if learned := t.Snapshot.Decision.Learned; learned != nil && learned.Servers != nil {
		addServers(view.Decision.Learned, learned.Servers)
	} else if learned != nil {
		addJobs(view.Decision.Learned, t.Snapshot)
	}
	for reading := range t.Readings(now) {
		view.Signals = append(view.Signals, t.signalView(reading))
	}
	return view
}

func decisionView(d *policy.Decision, at time.Time) *inferscalev1.Decision {
	view := &inferscalev1.Decision{
		Replicas: countIf(d.Replicas, d.Fault == ""), Active: d.Active, Fault: text(d.Fault),
		Summary: text(d.Summary()),
		Winner:  string(d.Winner), ActivationReason: text(d.Activation), Warnings: texts(d.Warnings),
		TargetUnreachable: d.TargetUnreachable,
	}
	for _, hold := range d.Holds {
		converted := &inferscalev1.Hold{
			Kind: string(hold.Kind), Replicas: count(hold.Replicas), Reason: text(hold.Reason),
		}
		if !hold.Until.IsZero() {
			converted.EndTime = timestamppb.New(hold.Until)
		}
		view.Holds = append(view.Holds, converted)
	}
	for rise, replicas := range d.Outlook.Ahead(at) {
		view.Forecast = append(view.Forecast, &inferscalev1.ExpectedRise{
			Replicas: count(replicas), Reason: rise.Reason(),
			StartTime: timestamppb.New(d.Outlook.StartsAt(rise)), EndTime: timestamppb.New(rise.Until),
		})
	}
	if learned := d.Learned; learned != nil {
		view.Learned = &inferscalev1.Learned{
			ServiceTime: durationpb.New(learned.ServiceTime()), StartupTime: durationpb.New(learned.StartupTime()),
			Reason: text(learned.Reason()),
		}
	}
	return view
}

func (t Trigger) signalView(r Reading) *inferscalev1.Signal {
	view := &inferscalev1.Signal{
		Name: string(r.Signal), State: r.State.String(), Cause: text(r.Cause), Age: durationpb.New(r.Age),
		Vote: countIf(r.Vote.Replicas, !r.Vote.Abstains), VoteReason: text(r.Vote.Reason),
	}
	for _, source := range t.Config.Sources() {
		if r.Signal == policy.Queue && t.Config.QueueFrom(source) {
			view.Sources = append(view.Sources, string(source))
		}
	}
	o := &t.Snapshot.Observation
	switch r.Signal {
	case policy.Queue:
		view.Reading = describeQueue(o.Queue)
		if r.HasValue() {
			view.Waiting = new(o.Queue.Waiting)
		}
		if r.HasValue() && o.Queue.SeesRunning {
			view.Running = new(o.Queue.Running)
		}
	case policy.Latency:
		view.Sources = []string{string(t.Config.LatencySource)}
		view.Percentile = t.Config.Latency.Percentile
		view.Reading = words.Latency(o.Latency, view.Percentile)
		if r.HasValue() {
			view.Basis = o.Latency.Basis.String()
		}
	case policy.Memory:
		view.Sources = []string{string(t.Config.MemorySource)}
		view.Reading = fmt.Sprintf("%.0f%% used", 100*o.Memory.Used)
	}
	if !r.HasValue() {
		view.Reading = ""
		return view
	}
	view.Value = new(r.Value)
	if r.Partial {
		view.Reading += " (partial)"
	}
	return view
}

func describeQueue(q signal.Queue) string {
	waiting := words.Count(q.Waiting) + " waiting"
	if q.Prefetched > 0 {
		waiting += " (" + words.Count(q.Prefetched) + " prefetched)"
	}
	if !q.SeesRunning {
		return waiting
	}
	return waiting + ", " + words.Count(q.Running) + " running"
}

func changeView(c workload.Change) *inferscalev1.Change {
	return &inferscalev1.Change{
		Time: timestamppb.New(c.At), Replicas: countIf(c.Replicas, c.Fault == ""), Active: c.Active,
		Fault: text(c.Fault), Reasons: texts(c.Reasons()),
	}
}

func count(n int) int32 { return int32(min(max(n, 0), math.MaxInt32)) }

func countIf(n int, known bool) *int32 {
	if !known {
		return nil
	}
	return new(count(n))
}

// text bounds a string and makes it valid UTF-8, without which a whole reply fails to marshal.
func text(s string) string {
	if len(s) > maxTextBytes {
		s = s[:maxTextBytes] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}

func texts(all []string) (converted []string) {
	for _, s := range all {
		converted = append(converted, text(s))
	}
	return converted
}
