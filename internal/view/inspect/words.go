package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// The terminal and the page share these words. They return users' text as it is, for each to escape.

// Lead returns the index of the trigger that explains a workload's count: the one with the highest
// answer or, if the count is unknown, one that has no answer.
func Lead(w *inferscalev1.Workload) (lead int) {
	triggers := w.GetTriggers()
	rank := func(t *inferscalev1.Trigger) int64 {
		switch d := t.GetDecision(); {
		case d.GetFault() != "" && w.DesiredReplicas == nil:
			return math.MaxInt64
		case d.GetFault() != "":
			return -1
		case d.GetActive():
			return math.MaxInt32 + int64(d.GetReplicas())
		default:
			return int64(d.GetReplicas())
		}
	}
	for i, t := range triggers {
		if !triggers[0].GetFromFile() && !t.GetSuperseded() && rank(t) > rank(triggers[lead]) {
			lead = i
		}
	}
	return lead
}

// Wants tells a workload's count: "wants 4 replicas".
func Wants(w *inferscalev1.Workload) string {
	if w.DesiredReplicas == nil {
		return "has no answer"
	}
	return "wants " + words.Counted(int(w.GetDesiredReplicas()), "replica")
}

// PausedNote explains a paused workload.
const PausedNote = "paused by an autoscaling.keda.sh/paused annotation, so KEDA does not act on the answer"

// StateOf is State for a workload, which may also be "paused".
func StateOf(w *inferscalev1.Workload, d *inferscalev1.Decision) string {
	if w.GetPaused() {
		return "paused"
	}
	return State(d.GetActive(), d.GetFault())
}

// State is "active", "inactive" or "no answer".
func State(active bool, fault string) string {
	switch {
	case fault != "":
		return "no answer"
	case active:
		return "active"
	default:
		return "inactive"
	}
}

// Answer tells what KEDA is told: "4 replicas, active".
func Answer(replicas int32, active bool, fault string) string {
	if fault != "" {
		return State(active, fault)
	}
	return words.Counted(int(replicas), "replica") + ", " + State(active, fault)
}

const dateAndTime = "2006-01-02 15:04 MST"

// Origin tells who asks for a trigger.
func Origin(t *inferscalev1.Trigger, now time.Time) string {
	if t.GetFromFile() {
		return "from the workloads file"
	}
	called := "last called " + now.Sub(t.GetLastCallTime().AsTime()).Round(time.Second).Abs().String() + " ago"
	if t.GetSuperseded() {
		return "superseded, " + called
	}
	return called
}

// Vote is a signal's vote: "4", "4 (wins)" or "abstains".
func Vote(s *inferscalev1.Signal, d *inferscalev1.Decision) string {
	switch {
	case s.Vote == nil && s.GetVoteReason() == "":
		return "-"
	case s.Vote == nil:
		return "abstains"
	case s.GetName() == d.GetWinner():
		return fmt.Sprintf("%d (wins)", s.GetVote())
	default:
		return strconv.Itoa(int(s.GetVote()))
	}
}

// Why joins the reason for a signal's vote and the cause of its state, saying neither twice.
func Why(s *inferscalev1.Signal) string {
	if s.GetVoteReason() == "" || strings.Contains(s.GetVoteReason(), s.GetCause()) {
		return cmp.Or(s.GetVoteReason(), s.GetCause())
	}
	return s.GetVoteReason() + "; " + s.GetCause()
}

// Fact is one labelled line about a trigger.
type Fact struct {
	Label, Text string
	// Problem marks what a user should act on, and Detail what a short view can do without.
	Problem, Detail bool
}

func problem(label, text string) Fact { return Fact{Label: label, Text: text, Problem: true} }
func detail(label, text string) Fact  { return Fact{Label: label, Text: text, Detail: true} }

// Facts tells all of a decision but its signals.
func Facts(t *inferscalev1.Trigger) []Fact {
	d := t.GetDecision()
	facts := []Fact{detail("Answer", Answer(d.GetReplicas(), d.GetActive(), d.GetFault()))}
	if d.GetFault() != "" {
		facts[0] = problem("Answer", "none: "+d.GetFault())
	}
	if fleet := t.GetFleet(); fleet != nil {
		isUnknown := fleet.GetState() == signal.Unknown.String()
		facts = append(facts, Fact{Label: "Fleet", Text: describeFleet(fleet), Problem: isUnknown})
	}
	if scarcity := describeScarcity(t.GetFleet()); scarcity != "" {
		facts = append(facts, Fact{Label: "Scarcity", Text: scarcity})
	}
	if slices.ContainsFunc(t.GetSignals(), hidesRunningWork) {
		facts = append(facts,
			Fact{Label: "Unseen", Text: "this source cannot see running work, so a job that outlasts " +
				"the holds can lose its pod: inferscale check says how to make it visible"})
	}
	if d.GetActivationReason() != "" {
		facts = append(facts, detail("Activation", d.GetActivationReason()))
	}
	for _, hold := range d.GetHolds() {
		until := "while this lasts"
		if end := hold.GetEndTime(); end != nil {
			left := max(end.AsTime().Sub(t.GetSampleTime().AsTime()), 0).Round(time.Second)
			until = fmt.Sprintf("until %s (%s more)", Clock(end.AsTime()), left)
		}
		facts = append(facts, Fact{
			Label: "Held", Text: fmt.Sprintf("at %d %s: %s", hold.GetReplicas(), until, hold.GetReason()),
			Detail: hold.GetReplicas() < d.GetReplicas(),
		})
	}
	for i, rise := range d.GetForecast() {
		text := fmt.Sprintf("%s from %s: %s", words.Counted(int(rise.GetReplicas()), "replica"),
			Clock(rise.GetStartTime().AsTime()), rise.GetReason())
		facts = append(facts, Fact{Label: "Forecast", Text: text, Detail: i > 0})
	}
	if learned := d.GetLearned(); learned != nil {
		facts = append(facts, detail("Learned", learned.GetReason()))
	}
	if since := t.GetLearningSinceTime(); since != nil {
		facts = append(facts, detail("Memory", "it has learned since "+since.AsTime().Local().Format(dateAndTime)))
	}
	facts = append(facts, jobFacts(t)...)
	if limit := t.GetFleet().GetMaxReplicas(); limit > 0 && d.GetActive() && d.GetReplicas() > limit {
		facts = append(facts,
			problem("Capped", fmt.Sprintf("maxReplicaCount allows %d of the %d wanted", limit, d.GetReplicas())))
	}
	if d.GetTargetUnreachable() {
		facts = append(facts, problem("Target", "more replicas cannot meet the latency target"))
	}
	for _, warning := range d.GetWarnings() {
		facts = append(facts, problem("Warning", warning))
	}
	return facts
}

// OverBudgetNote explains a workload that is over its error budget.
const OverBudgetNote = "More of the last hour's requests were late than latencyPercentile allows."

// Problems gathers what a user should act on, from all the triggers that still read.
func Problems(w *inferscalev1.Workload) (problems []Fact) {
	add := func(fact Fact) {
		// An answer's fault and a warning may both quote the cause of an unknown signal.
		isSaid := slices.ContainsFunc(problems, func(said Fact) bool { return strings.Contains(said.Text, fact.Text) })
		if fact.Problem && !isSaid {
			problems = append(problems, fact)
		}
	}
	if w.GetOverBudget() {
		add(problem("Late", OverBudgetNote))
	}
	for _, t := range w.GetTriggers() {
		if t.GetSuperseded() {
			continue
		}
		for _, fact := range Facts(t) {
			add(fact)
		}
		for _, s := range t.GetSignals() {
			if s.GetState() == signal.Unknown.String() {
				add(problem("No "+s.GetName(), s.GetCause()))
			}
		}
	}
	return problems
}

func hidesRunningWork(s *inferscalev1.Signal) bool { return s.Waiting != nil && s.Running == nil }

// Event is a change of answer in words.
type Event struct {
	Clock, Answer string
	// Reasons leaves out those that the change before it also had.
	Reasons []string
}

// Events tells a trigger's changes, newest first.
func Events(changes []*inferscalev1.Change) (events []Event) {
	for i, c := range slices.Backward(changes) {
		reasons := slices.DeleteFunc(slices.Clone(c.GetReasons()), func(reason string) bool {
			return i > 0 && slices.Contains(changes[i-1].GetReasons(), reason)
		})
		if len(reasons) == 0 {
			reasons = c.GetReasons()
		}
		events = append(events, Event{
			Clock(c.GetTime().AsTime()), Answer(c.GetReplicas(), c.GetActive(), c.GetFault()), reasons,
		})
	}
	return events
}

// Brief is a signal in a few characters: its value, its state if it has none, or "-" if it is off.
func Brief(t *inferscalev1.Trigger, name policy.Signal) string {
	s := signalNamed(t, name)
	switch {
	case s == nil:
		return "-"
	case s.GetState() != signal.Known.String():
		return s.GetState()
	case name == policy.Queue:
		return words.Count(s.GetValue())
	default:
		// Only the default percentile goes without its name.
		short := strings.NewReplacer("p99 ", "", "above ", ">", "at most ", "<=", "estimated at ", "~", " used", "")
		return short.Replace(s.GetReading())
	}
}

// Clock prints a time of day in this process's zone.
func Clock(t time.Time) string { return t.Local().Format("15:04:05 MST") }

// Duration prints a duration to about three digits.
func Duration(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	default:
		return max(d, 0).Round(time.Millisecond).String()
	}
}
