package simulate

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/view/plot"
)

//go:embed report.html
var reportPage string

// Describe tells what is replayed, so that a misread unit or column shows at once.
func (r Replay) Describe() string {
	s := r.Settings
	if s.Engine != nil {
		return r.describeEngines()
	}
	work, tooLong := 0.0, 0
	for _, request := range r.Requests {
		work += request.Duration
		if request.Duration > s.Target.Seconds() {
			tooLong++
		}
	}
	kind := "latency"
	if s.firstToken() {
		kind = "first-token"
	}
	text := fmt.Sprintf("%d requests over %s, %.4g s each on average; %s %s target %s, concurrency %d, cold start %s",
		len(r.Requests), r.span().Round(time.Second), work/float64(len(r.Requests)),
		words.Percentile(s.Percentile), kind, s.Target, s.Concurrency, s.ColdStart)
	share := float64(tooLong) / float64(len(r.Requests))
	if 1-share < s.Percentile/100-roundingError && !s.firstToken() {
		text += fmt.Sprintf(".\nNo policy can meet the target: "+
			"%.2f%% of the requests run for longer than that, even with no wait, so raise --latency-target", 100*share)
	}
	return text
}

// Percent gives the attainment rounded down, so that a miss never reads as 99.00%.
func (r Result) Percent() string {
	return fmt.Sprintf("%.2f%%", float64(int(r.Attainment*1e4+1e-9))/100)
}

// Latencies gives the percentile in words: that of whole requests, or a model server's two.
func (r Result) Latencies() []string {
	if r.Tokens == nil {
		return []string{fmt.Sprintf("%.2fs", r.PercentileSeconds)}
	}
	return []string{
		fmt.Sprintf("%.2fs", r.Tokens.FirstTokenSeconds), fmt.Sprintf("%.1fms", 1000*r.Tokens.PerTokenSeconds),
	}
}

// Outcome is each policy's result under one target.
type Outcome struct {
	Replay
	Results []Result
}

// Target names the target in a few characters: "3m0s", or "2s/50ms" for the first token and each token.
func (o Outcome) Target() string {
	s := &o.Settings
	switch {
	case !s.hasTokenTargets():
		return s.Target.String()
	case s.FirstTokenTarget > 0 && s.PerTokenTarget > 0:
		return s.FirstTokenTarget.String() + "/" + s.PerTokenTarget.String()
	}
	return max(s.FirstTokenTarget, s.PerTokenTarget).String()
}

// costsByTarget has a row of headings, and then a row for each policy. It is empty for one target.
func costsByTarget(outcomes []Outcome) [][]string {
	if len(outcomes) == 1 {
		return nil
	}
	rows := [][]string{{"TARGET"}}
	for _, result := range outcomes[0].Results {
		rows = append(rows, []string{string(result.Policy)})
	}
	for _, outcome := range outcomes {
		rows[0] = append(rows[0], outcome.Target())
		for i, result := range outcome.Results {
			cost := fmt.Sprintf("%.2f", result.GPUHours)
			if !result.Met() {
				cost += " (only " + result.Percent() + " in time)"
			}
			rows[i+1] = append(rows[i+1], cost)
		}
	}
	return rows
}

// WriteText prints each target's results for a terminal, and then what each costs. source names the trace.
func WriteText(out io.Writer, source string, outcomes []Outcome) error {
	fmt.Fprintf(out, "Simulated replay of %s", source)
	for i, outcome := range outcomes {
		fmt.Fprintf(out, "\n%s\n\n", outcome.Describe())
		if i == 0 && len(outcome.Assumptions) > 0 {
			fmt.Fprintln(out, "Assumed, with the flag that overrides it:")
			for _, assumption := range outcome.Assumptions {
				fmt.Fprintf(out, "  %s\n", assumption)
			}
			fmt.Fprintln(out)
		}
		if err := writeTable(out, outcome.Results); err != nil {
			return err
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, row := range costsByTarget(outcomes) {
		if i == 0 {
			fmt.Fprintln(table, "\nGPU-hours for each target")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func writeTable(out io.Writer, results []Result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(results) == 0 {
		return nil
	}
	latencies := strings.ToUpper(words.Percentile(results[0].Percentile))
	if results[0].Tokens != nil {
		latencies += " FIRST TOKEN\tPER TOKEN"
	}
	fmt.Fprintf(table, "POLICY\tGPU-HOURS\tIDLE\tWITHIN TARGET\t%s\tPOD STARTS\tTARGET\n", latencies)
	for _, r := range results {
		verdict := "met"
		if !r.Met() {
			verdict = "missed"
		}
		if r.Unfinished > 0 {
			verdict += fmt.Sprintf(", %d never finished", r.Unfinished)
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%s\t%s\t%d\t%s\n", r.Policy, r.GPUHours, r.IdleGPUHours, r.Percent(),
			strings.Join(r.Latencies(), "\t"), r.PodStarts, verdict)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, r := range results {
		r.writeFindings(out)
	}
	return nil
}

// WriteReport writes one self-contained page. source names the trace.
func WriteReport(out io.Writer, source string, outcomes []Outcome) error {
	page := struct {
		Source string
		Costs  [][]string
		Parts  []reportPart
	}{Source: source, Costs: costsByTarget(outcomes)}
	for i, outcome := range outcomes {
		part := outcome.reportPart()
		if len(outcomes) > 1 {
			part.Heading, part.Anchor = outcome.Target(), fmt.Sprintf("-%d", i+1)
		}
		page.Parts = append(page.Parts, part)
	}
	layout, err := template.New("report").Parse(reportPage)
	if err != nil {
		return err
	}
	return layout.Execute(out, page)
}

// reportPart is what the report shows of one target.
type reportPart struct {
	// Heading, and Anchor after each policy's name, tell several targets apart.
	Heading, Anchor         string
	Description, Percentile string
	Assumptions             []trace.Assumption
	Sections                []reportSection
	HasEngines              bool
}

type reportSection struct {
	Result
	Charts []template.HTML
}

func (o Outcome) reportPart() reportPart {
	part := reportPart{
		HasEngines: o.Settings.Engine != nil, Description: o.Describe(), Assumptions: o.Assumptions,
		Percentile: words.Percentile(o.Settings.Percentile),
	}

	// The policies share their axes, so that they can be compared by eye.
	var demand, replicas float64
	for _, result := range o.Results {
		for _, interval := range result.Timeline {
			demand, replicas = max(demand, interval.Demand), max(replicas, interval.Replicas)
		}
	}
	for _, result := range o.Results {
		charts := []plot.Chart{{
			Title: "Demand", YMax: demand,
			Series: []plot.Series{
				{
					Name: "waiting + running", Colour: plot.Grey, Style: plot.Area,
					Points: result.points(func(i Interval) float64 { return i.Demand }),
				},
			},
		}, result.ReplicaChart("Replicas", replicas)}
		charts = append(charts, result.latencyCharts(&o.Settings)...)
		s := reportSection{Result: result}
		for _, chart := range charts {
			chart.Width, chart.Height = 960, 150
			s.Charts = append(s.Charts, chart.SVG())
		}
		part.Sections = append(part.Sections, s)
	}
	return part
}

// ReplicaChart shows the replicas that were paid for above those that work filled.
func (r Result) ReplicaChart(title string, most float64) plot.Chart {
	return plot.Chart{Title: title, YMax: most, Whole: true, Series: []plot.Series{
		{
			Name: "busy", Colour: plot.Green, Style: plot.Area,
			Points: r.points(func(i Interval) float64 { return i.Busy }),
		},
		{Name: "paid for", Colour: plot.Blue, Points: r.points(func(i Interval) float64 { return i.Replicas })},
	}}
}

func (r Result) latencyCharts(s *Settings) (charts []plot.Chart) {
	if !s.hasTokenTargets() {
		charts = append(charts, r.latencyChart("", s.Target, func(i Interval) float64 { return i.Latency }))
	}
	if s.Engine == nil {
		return charts
	}
	firstToken := func(i Interval) float64 { return i.Tokens.FirstTokenSeconds }
	perToken := func(i Interval) float64 { return i.Tokens.PerTokenSeconds }
	return append(charts,
		r.latencyChart(" to the first token", s.FirstTokenTarget, firstToken),
		r.latencyChart(" per token", s.PerTokenTarget, perToken))
}

// latencyChart takes a target of zero for none.
func (r Result) latencyChart(ofWhat string, target time.Duration, value func(Interval) float64) plot.Chart {
	name := words.Percentile(r.Percentile)
	chart := plot.Chart{
		Title: name + ofWhat + " by time of arrival", YUnit: " s",
		Series: []plot.Series{{Name: name, Colour: plot.Orange, Points: r.points(value)}},
	}
	if target > 0 {
		chart.Title += ", cut off at twice the target"
		chart.YMax = 2 * target.Seconds()
		chart.Series = append(chart.Series, plot.Series{
			Name: "target", Colour: plot.Red, Style: plot.Dashed,
			Points: r.points(func(Interval) float64 { return target.Seconds() }),
		})
	}
	return chart
}

func (r Result) points(value func(Interval) float64) []plot.Point {
	points := make([]plot.Point, len(r.Timeline))
	for i, interval := range r.Timeline {
		points[i] = plot.Point{X: (interval.Start + interval.End) / 2, Y: value(interval)}
	}
	return points
}
