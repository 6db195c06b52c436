package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/view/inspect"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// Without --full, a workload shows no more than this many problems and late jobs.
const briefProblems, briefLateJobs = 4, 3

// sheet is text in columns. Every cell is escaped for the terminal.
type sheet struct {
	text    strings.Builder
	columns *tabwriter.Writer
}

func newSheet() *sheet {
	s := new(sheet)
	s.columns = tabwriter.NewWriter(&s.text, 0, 0, 2, ' ', 0)
	return s
}

// row adds a line. One with a single cell, or none, ends the columns above it.
func (s *sheet) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = check.Printable(cell)
	}
	fmt.Fprintln(s.columns, strings.Join(cells, "\t"))
}

func (s *sheet) String() string {
	_ = s.columns.Flush() // A strings.Builder cannot fail.
	return s.text.String()
}

func formatTable(list *inferscalev1.ListWorkloadsResponse) string {
	if len(list.GetWorkloads()) == 0 {
		return "No workloads. " + inspect.WhyAbsent + "\n"
	}
	s := newSheet()
	s.row("WORKLOAD", "STATE", "WANTED", "CURRENT", "DEMAND", "P99", "MEMORY", "REASON")
	for _, w := range list.GetWorkloads() {
		s.addSummary(w)
	}
	if totals := list.GetTotals(); totals != nil {
		s.row()
		s.row("Totals of the last day, " + words.Counted(int(totals.GetWorkloads()), "workload"))
		s.addFacts(inspect.TotalFacts(totals))
	}
	return s.String()
}

func (s *sheet) addSummary(w *inferscalev1.Workload) {
	t := leadTrigger(w)
	decision := t.GetDecision()
	wanted := "-"
	if w.DesiredReplicas != nil {
		wanted = strconv.Itoa(int(w.GetDesiredReplicas()))
	}
	current := "-"
	if fleet := t.GetFleet(); fleet != nil && fleet.GetState() != signal.Unknown.String() {
		current = strconv.Itoa(int(fleet.GetCurrentReplicas()))
	}
	reason := decision.GetSummary()
	if n := len(decision.GetWarnings()); n > 0 {
		reason += " (" + words.Counted(n, "warning") + ")"
	}
	s.row(w.GetNamespace()+"/"+w.GetName(), inspect.StateOf(w, decision), wanted, current,
		inspect.Brief(t, policy.Queue), inspect.Brief(t, policy.Latency), inspect.Brief(t, policy.Memory), reason)
}

func leadTrigger(w *inferscalev1.Workload) *inferscalev1.Trigger {
	if len(w.GetTriggers()) == 0 {
		return nil
	}
	return w.GetTriggers()[inspect.Lead(w)]
}

// formatWorkload fits a screen, unless it is asked for in full.
func formatWorkload(w *inferscalev1.Workload, full bool, now time.Time) string {
	s := newSheet()
	lead := leadTrigger(w)
	s.row(fmt.Sprintf("%s/%s %s (%s)", w.GetNamespace(), w.GetName(), inspect.Wants(w), lead.GetDecision().GetSummary()))
	if w.GetPaused() {
		s.row("It is " + inspect.PausedNote + ".")
	}
	lateJobs, stories := inspect.LateJobs(w), inspect.Stories(w)
	if !full {
		lateJobs, stories = atMost(briefLateJobs, lateJobs), atMost(1, stories)
	}
	s.addProblems(inspect.Problems(w), full)
	s.addScorecard(inspect.ScorecardOf(w))
	if full {
		s.addTriggers(w, now)
	} else {
		s.row()
		s.addFacts(slices.DeleteFunc(inspect.Facts(lead), func(f inspect.Fact) bool { return f.Problem || f.Detail }))
		s.addSignals(lead)
	}
	s.addLateJobs(lateJobs, inspect.LateJobsNote(w))
	s.addEpisodes(stories, len(w.GetEpisodes()))
	if !full {
		s.row("--full adds what was learned, and every trigger with its changes and keys.")
	}
	return s.String()
}

func atMost[T any](count int, all []T) []T { return all[:min(len(all), count)] }

func (s *sheet) addFacts(facts []inspect.Fact) {
	for _, fact := range facts {
		s.row("  "+fact.Label, fact.Text)
	}
}

func (s *sheet) addProblems(problems []inspect.Fact, full bool) {
	if len(problems) == 0 {
		s.row("Nothing needs attention.")
		return
	}
	heading := "Needs attention"
	if !full && len(problems) > briefProblems {
		heading += fmt.Sprintf(" (%d of %d)", briefProblems, len(problems))
		problems = problems[:briefProblems]
	}
	s.row()
	s.row(heading)
	s.addFacts(problems)
}

func (s *sheet) addTriggers(w *inferscalev1.Workload, now time.Time) {
	for _, t := range w.GetTriggers() {
		s.row()
		s.row(fmt.Sprintf("Trigger %s, %s", t.GetId(), inspect.Origin(t, now)))
		if t.GetSuperseded() {
			continue
		}
		s.addFacts(inspect.Facts(t))
		s.addSignals(t)
		s.addChanges(t.GetChanges())
		s.addKeys(t.GetMetadata())
	}
	if n := w.GetOmittedTriggers(); n > 0 {
		s.row()
		s.row("And " + words.Counted(int(n), "older trigger") + ".")
	}
}

func (s *sheet) addLateJobs(jobs []inspect.LateJob, note string) {
	if len(jobs) == 0 {
		return
	}
	s.row()
	s.row("Last late jobs", "WAITED", "RAN", "ID")
	for _, job := range jobs {
		s.row("  "+job.Ended, job.Wait, job.Run, job.ID)
	}
	if note != "" {
		s.row("  " + note)
	}
}

func (s *sheet) addKeys(metadata map[string]string) {
	s.row()
	s.row("Keys (secret ones are left out)")
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		s.row("  "+key, metadata[key])
	}
}

func (s *sheet) addScorecard(card inspect.Scorecard) {
	if len(card.Rows) == 0 {
		return
	}
	s.row()
	s.row("Scorecard", "LAST HOUR", "LAST DAY")
	for _, row := range card.Rows {
		s.row("  "+row.Label, row.Hour, row.Day)
	}
	if card.Note != "" {
		s.row("  " + card.Note)
	}
}

func (s *sheet) addEpisodes(stories []inspect.Story, inAll int) {
	if len(stories) == 0 {
		return
	}
	s.row()
	s.row(fmt.Sprintf("Episodes of the last day, newest first (%d of %d)", len(stories), inAll))
	for _, story := range stories {
		when, replicas := "  "+story.When, story.Replicas
		for _, line := range story.Lines {
			s.row(when, replicas, line)
			when, replicas = "", ""
		}
	}
}

func (s *sheet) addSignals(t *inferscalev1.Trigger) {
	if len(t.GetSignals()) == 0 {
		return
	}
	s.row()
	s.row("  SIGNAL", "SOURCE", "STATE", "READING", "AGE", "VOTE", "REASON")
	for _, one := range t.GetSignals() {
		s.row("  "+one.GetName(), strings.Join(one.GetSources(), ","), one.GetState(), cmp.Or(one.GetReading(), "-"),
			inspect.Duration(one.GetAge().AsDuration()), inspect.Vote(one, t.GetDecision()), inspect.Why(one))
	}
}

func (s *sheet) addChanges(changes []*inferscalev1.Change) {
	if len(changes) == 0 {
		return
	}
	s.row()
	s.row("Recent changes, newest first")
	for _, event := range inspect.Events(changes) {
		at, answer := "  "+event.Clock, event.Answer
		for _, reason := range event.Reasons {
			s.row(at, answer, reason)
			at, answer = "", ""
		}
	}
}
