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

func formatTable(all []*inferscalev1.Workload) string {
	if len(all) == 0 {
		return "No workloads. " + inspect.WhyAbsent + "\n"
	}
	s := newSheet()
	s.row("WORKLOAD", "STATE", "WANTED", "CURRENT", "DEMAND", "P99", "MEMORY", "REASON")
	for _, w := range all {
		s.addSummary(w)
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

func formatWorkload(w *inferscalev1.Workload, now time.Time) string {
	s := newSheet()
	summary := leadTrigger(w).GetDecision().GetSummary()
	s.row(fmt.Sprintf("%s/%s %s (%s)", w.GetNamespace(), w.GetName(), inspect.Wants(w), summary))
	if w.GetPaused() {
		s.row("It is " + inspect.PausedNote + ".")
	}
	for _, t := range w.GetTriggers() {
		s.row()
		s.row(fmt.Sprintf("Trigger %s, %s", t.GetId(), inspect.Origin(t, now)))
		if t.GetSuperseded() {
			continue
		}
		for _, fact := range inspect.Facts(t) {
			s.row("  "+fact.Label, fact.Text)
		}
		s.addSignals(t)
		s.addChanges(t.GetChanges())
		s.addKeys(t.GetMetadata())
	}
	if n := w.GetOmittedTriggers(); n > 0 {
		s.row()
		s.row("And " + words.Counted(int(n), "older trigger") + ".")
	}
	s.addScorecard(inspect.ScorecardOf(w))
	s.addEpisodes(inspect.Stories(w))
	return s.String()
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

func (s *sheet) addEpisodes(stories []inspect.Story) {
	if len(stories) == 0 {
		return
	}
	s.row()
	s.row("Episodes of the last day, newest first")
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
