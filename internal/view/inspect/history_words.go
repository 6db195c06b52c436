package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/workload/history"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// Scorecard is a workload's scores in words.
type Scorecard struct {
	// Rows leaves out the figures that no source gives.
	Rows []ScoreRow
	// Note, if set, says how to read them.
	Note string
}

// ScoreRow is one figure, for the last hour and the last day.
type ScoreRow struct{ Label, Hour, Day string }

const shadowNote = "Unless an HPA follows inferscale_desired_replicas, another autoscaler ran this workload: " +
	"latency under inferscale's answers was not observed."

var scoreRows = []struct {
	label string
	tell  func(*inferscalev1.Score) string
}{
	{"Watched for", func(s *inferscalev1.Score) string { return span(s.GetCovered().AsDuration()) }},
	{"Replica-hours that ran", func(s *inferscalev1.Score) string { return tellHours(s.ReplicaHours) }},
	{"Replica-hours asked for", func(s *inferscalev1.Score) string { return tellHours(s.DesiredReplicaHours) }},
	{"A fixed fleet at the peak", tellFixedFleet},
	{"GPU-hours", func(s *inferscalev1.Score) string { return tellHours(s.GpuHours) }},
	{"Busy", tellBusy},
	{"Pod starts", func(s *inferscalev1.Score) string { return tellWhole(s.PodStarts) }},
	{"Requests", func(s *inferscalev1.Score) string { return tellWhole(s.Requests) }},
	{"Within target", tellWithinTarget},
	{"Jobs killed", func(s *inferscalev1.Score) string { return tellWhole(s.KilledJobs) }},
}

// ScorecardOf has no rows for a server that is too old to keep one.
func ScorecardOf(w *inferscalev1.Workload) (card Scorecard) {
	if w.GetLastHour() == nil || w.GetLastDay() == nil {
		return card
	}
	for _, row := range scoreRows {
		if day := row.tell(w.GetLastDay()); day != "" {
			card.Rows = append(card.Rows, ScoreRow{row.label, cmp.Or(row.tell(w.GetLastHour()), "-"), day})
		}
	}
	if triggers := w.GetTriggers(); len(triggers) > 0 && triggers[0].GetFromFile() {
		card.Note = shadowNote
	}
	return card
}

// span prints "45s", "12m" or "3h5m".
func span(d time.Duration) string {
	if d.Round(time.Second) < time.Minute {
		return d.Round(time.Second).String()
	}
	text := strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	return strings.Replace(text, "h0m", "h", 1)
}

func tellHours(hours *float64) string {
	switch {
	case hours == nil:
		return ""
	case *hours < 9.995:
		return strconv.FormatFloat(*hours, 'f', 2, 64)
	}
	return strconv.FormatFloat(*hours, 'f', 1, 64)
}

func tellWhole(count *float64) string {
	if count == nil {
		return ""
	}
	return strconv.FormatFloat(*count, 'f', 0, 64)
}

func tellFixedFleet(s *inferscalev1.Score) string {
	if s.FixedFleetHours == nil {
		return ""
	}
	return tellHours(s.FixedFleetHours) + " (" + words.Counted(int(s.GetPeakReplicas()), "replica") + ")"
}

func tellBusy(s *inferscalev1.Score) string {
	if s.BusyShare == nil {
		return ""
	}
	return fmt.Sprintf("%.0f%%", 100*s.GetBusyShare())
}

func tellWithinTarget(s *inferscalev1.Score) string {
	if s.WithinTarget == nil {
		return ""
	}
	return tellShare(s.GetWithinTarget(), s.GetLateRequests(), s.GetBasis())
}

func tellShare(withinTarget, late float64, basis string) string {
	hedge := map[string]string{"estimate": "about ", "bound": "at most "}[basis]
	return fmt.Sprintf("%s%s (%.0f late)", hedge, words.Percent(withinTarget), late)
}

// Story is an episode in words.
type Story struct {
	When, Replicas string
	// Lines has its cause, its peak and misses, and its delays.
	Lines []string
	// IsBad means that requests were late, or that there was no answer.
	IsBad bool
}

// Stories tells a workload's episodes, newest first.
func Stories(w *inferscalev1.Workload) (stories []Story) {
	for _, e := range slices.Backward(w.GetEpisodes()) {
		stories = append(stories, StoryOf(e))
	}
	return stories
}

// StoryOf tells one episode.
func StoryOf(e *inferscalev1.Episode) Story {
	start, end := e.GetStartTime().AsTime(), e.GetEndTime().AsTime()
	hadNoAnswer := func(d *inferscalev1.Delay) bool { return d.GetKind() == delayKinds[history.NoAnswer].name }
	story := Story{
		When: start.Local().Format("Mon 15:04 MST"), Replicas: tellReplicas(e),
		Lines: []string{cmp.Or(e.GetCause(), "requests were late, and the answer did not rise"), tellOutcome(e)},
		IsBad: math.Round(e.GetLateRequests()) > 0 || slices.ContainsFunc(e.GetDelays(), hadNoAnswer),
	}
	if end.After(start) {
		story.When += ", " + span(end.Sub(start))
	}
	if e.GetOpen() {
		story.When += ", open"
	}
	if waits := tellDelays(e); waits != "" {
		story.Lines = append(story.Lines, waits)
	}
	return story
}

// tellReplicas prints "0 to 8 to 2".
func tellReplicas(e *inferscalev1.Episode) string {
	var counts []string
	for _, replicas := range slices.Compact([]int32{e.GetFromReplicas(), e.GetPeakReplicas(), e.GetToReplicas()}) {
		counts = append(counts, strconv.Itoa(int(replicas)))
	}
	return strings.Join(counts, " to ")
}

func tellOutcome(e *inferscalev1.Episode) string {
	text := words.Counted(int(e.GetChanges()), "change") + ", at most " + words.Count(e.GetPeakDemand()) + " waiting or running"
	if e.LateRequests != nil {
		text += fmt.Sprintf(", %.0f late", e.GetLateRequests())
	}
	if tooLong := e.GetTooLongRequests(); tooLong > 0 {
		text += fmt.Sprintf(", of which %.0f ran for longer than the target", tooLong)
	}
	return text
}

func tellDelays(e *inferscalev1.Episode) string {
	var parts []string
	for _, delay := range e.GetDelays() {
		circumstance := delay.GetKind()
		for _, kind := range delayKinds {
			if kind.name == delay.GetKind() {
				circumstance = kind.words
			}
		}
		parts = append(parts, delay.GetDuration().AsDuration().String()+" "+circumstance)
	}
	if len(parts) == 0 {
		return ""
	}
	return "delays: " + strings.Join(parts, ", ")
}
