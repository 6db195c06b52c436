package page

import (
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/view/inspect"
	"github.com/inferscale/inferscale/internal/view/plot"
	"github.com/inferscale/inferscale/internal/workload/history"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	// rowWidth is that of a card on a wide screen, at which text in a chart has the page's size.
	rowWidth, chartHeight = 1360, 140
	// leastSpan, in seconds, keeps a new trigger's few points from being stretched over the chart.
	leastSpan = 60
)

// timeline is what a trigger's charts are drawn from.
type timeline struct {
	points   []history.Point
	episodes []*inferscalev1.Episode
	forecast []*inferscalev1.ExpectedRise
	now      time.Time
}

func (l timeline) x(at time.Time) float64 { return min(at.Sub(l.now).Seconds(), 0) }

func (l timeline) start() float64 { return min(l.x(l.points[0].At), -leastSpan) }

func (l timeline) series(name, colour string, style plot.Style, y func(history.Point) float32) plot.Series {
	s := plot.Series{Name: name, Colour: colour, Style: style, Points: []plot.Point{{X: l.start(), Y: math.NaN()}}}
	for _, p := range l.points {
		s.Points = append(s.Points, plot.Point{X: l.x(p.At), Y: float64(y(p))})
	}
	// The last point is the peak of a stretch that is still running.
	s.Points = append(s.Points, plot.Point{X: 0, Y: s.Points[len(s.Points)-1].Y})
	return s
}

func (l timeline) limit(name string, y float64) plot.Series {
	return plot.Series{
		Name: name, Colour: plot.Grey, Style: plot.Dashed, Points: []plot.Point{{X: l.start(), Y: y}, {X: 0, Y: y}},
	}
}

func (l timeline) bands() (bands []plot.Band) {
	for _, e := range l.episodes {
		story := inspect.StoryOf(e)
		band := plot.Band{
			From: l.x(e.GetStartTime().AsTime()), To: l.x(e.GetEndTime().AsTime()), Colour: plot.Grey,
			Title: story.When + ": " + story.Replicas + "\n" + strings.Join(story.Lines, "\n"),
		}
		if story.IsBad {
			band.Colour = plot.Red
		}
		bands = append(bands, band)
	}
	return bands
}

// charts plots a trigger's demand and replicas, and its latency and memory if they are turned on. They share
// one row, or each fill their own.
func (l timeline) charts(t inspect.Trigger, inOneRow bool) []template.HTML {
	if len(l.points) == 0 {
		return nil
	}
	all := []plot.Chart{
		{Title: "Demand", Whole: true, Series: []plot.Series{
			l.series("", plot.Blue, plot.StepArea, func(p history.Point) float32 { return p.Demand }),
			l.series("", plot.Blue, plot.Steps, func(p history.Point) float32 { return p.Demand }),
		}},
		{Title: "Replicas", Whole: true, Series: []plot.Series{
			l.series("ready", plot.Green, plot.StepArea, func(p history.Point) float32 { return p.Ready }),
			l.series("wanted", plot.Green, plot.Steps, func(p history.Point) float32 { return p.Wanted }),
		}},
	}
	if latency := t.Config.Latency; latency.On {
		all = append(all, plot.Chart{Title: latencyTitle(t), YUnit: " s", Series: []plot.Series{
			l.limit("target", latency.Target.Seconds()),
			l.series("", plot.Orange, plot.Steps, func(p history.Point) float32 { return p.LatencySeconds }),
		}})
	}
	all = append(all, l.serverCharts(t)...)
	if memory := t.Config.Memory; memory.On {
		all = append(all, plot.Chart{Title: "GPU memory", YUnit: "%", YMax: 100, Series: []plot.Series{
			l.limit("high, low", 100*memory.High), l.limit("", 100*memory.Low),
			l.series("", plot.Purple, plot.Steps, func(p history.Point) float32 { return 100 * p.Memory }),
		}})
	}
	bands := l.bands()
	for i := range all {
		all[i].Bands = bands
	}
	if len(l.forecast) > 0 {
		all = append(all, l.comingDay())
	}
	width := rowWidth
	if inOneRow {
		width /= len(all)
	}
	drawn := make([]template.HTML, len(all))
	for i, chart := range all {
		chart.Width, chart.Height = width, chartHeight
		drawn[i] = chart.SVG()
	}
	return drawn
}

// comingDay plots the replicas that the forecast will ask for.
func (l timeline) comingDay() plot.Chart {
	chart, points := plot.Chart{Title: "Forecast, from now", Whole: true}, []plot.Point{{}}
	for _, rise := range l.forecast {
		// The pods of one rise may start before those of another have gone.
		from := max(rise.GetStartTime().AsTime().Sub(l.now).Seconds(), points[len(points)-1].X)
		until := max(rise.GetEndTime().AsTime().Sub(l.now).Seconds(), from)
		points = append(points, plot.Point{X: from, Y: float64(rise.GetReplicas())}, plot.Point{X: until})
		chart.Bands = append(chart.Bands, plot.Band{From: from, To: until, Colour: plot.Grey, Title: rise.GetReason()})
	}
	points = append(points, plot.Point{X: max(history.Day.Seconds(), points[len(points)-1].X)})
	chart.Series = []plot.Series{{Name: "replicas", Colour: plot.Green, Style: plot.Steps, Points: points}}
	return chart
}

// serverCharts are a model server's second target, and its load.
func (l timeline) serverCharts(t inspect.Trigger) (charts []plot.Chart) {
	if targets := t.Config.Engine; targets.PerToken > 0 && targets.FirstToken > 0 {
		title := words.Percentile(t.Config.Latency.Percentile) + " time per token"
		charts = append(charts, plot.Chart{Title: title, YUnit: " ms", Series: []plot.Series{
			l.limit("target", 1000*targets.PerToken.Seconds()),
			l.series("", plot.Orange, plot.Steps, func(p history.Point) float32 { return 1000 * p.PerTokenSeconds }),
		}})
	}
	if t.Config.ReadsEngines() {
		charts = append(charts, plot.Chart{Title: "Load", YUnit: "%", Series: []plot.Series{
			l.limit("capacity", 100),
			l.series("", plot.Blue, plot.Steps, func(p history.Point) float32 { return 100 * p.Fullness }),
		}})
	}
	return charts
}

func latencyTitle(t inspect.Trigger) string {
	title := words.Percentile(t.Config.Latency.Percentile) + " latency"
	switch {
	case t.Snapshot == nil:
	case t.Snapshot.Observation.Latency.Basis == signal.FromCounts:
		return title + ", estimated"
	case t.Snapshot.Observation.Latency.Basis == signal.FromJobBounds:
		return title + ", at most"
	}
	return title
}
