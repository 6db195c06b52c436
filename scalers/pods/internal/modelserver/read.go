package modelserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/inferscale/inferscale/internal/source/promtext"
)

// Reader turns pages into readings for one trigger. It is safe for concurrent use.
type Reader struct {
	preset  *Preset
	model   string
	latency Latency
	// engine is nil unless the trigger has engine targets.
	engine *EngineRequest
	// names are the metrics that are read.
	names []string
	// rankLabels are the preset's, sorted.
	rankLabels []string
	parser     *promtext.Parser
}

// NewReader reads one model, or all if model is "". latency is one of the preset's, or zero. With an engine
// request it also reads the preset's Tokens.
func NewReader(preset *Preset, model string, latency Latency, engine *EngineRequest) *Reader {
	r := &Reader{preset: preset, latency: latency, engine: engine}
	r.rankLabels = slices.Sorted(slices.Values(preset.RankLabels))
	if preset.ModelLabel != "" {
		r.model = model
	}
	measures := slices.Concat(preset.Waiting, preset.Running, preset.Memory, preset.Completed, preset.Progress,
		preset.NeverFrozen, preset.Occupied, preset.Spent, preset.Queued, preset.Rejected, preset.Deferred,
		preset.HandOff.Marker, preset.HandOff.Utilization, latency.Count)
	for _, probed := range preset.Probed {
		measures = append(measures, probed.Quantity...)
	}
	if engine != nil {
		measures = append(measures, preset.Tokens.measures()...)
	}
	for _, measure := range measures {
		for _, selector := range measure.selectors() {
			r.names = append(r.names, selector.Name)
		}
	}
	if latency.Given() {
		r.names = append(r.names, latency.Series.Name)
	}
	if engine != nil && engine.PerToken && preset.PerToken.Given() {
		r.names = append(r.names, preset.PerToken.Series.Name)
	}
	if preset.Lazy.Constant != "" {
		r.names = append(r.names, preset.Lazy.Constant)
	}
	wanted := slices.Clone(r.names)
	for _, name := range r.names {
		wanted = append(wanted, r.bare(name))
	}
	r.parser = promtext.NewParser(wanted...).Counting(preset.Lazy.Prefix)
	return r
}

// Parser returns the parser whose pages Read takes.
func (r *Reader) Parser() *promtext.Parser { return r.parser }

// Faults say, for each signal, why it cannot be read. They never quote the page.
type Faults struct{ Queue, Latency, Memory error }

// AllFaults gives every signal the same fault.
func AllFaults(err error) Faults { return Faults{err, err, err} }

// Reading is what one page says.
type Reading struct {
	Faults Faults
	// Unused means that the server has yet to create its series, or has no model loaded.
	Unused bool

	// Beside a fault of the queue, Waiting and Running are a lower bound.
	Waiting, Running, Memory float64
	// Deferred wait for something other than room, and are left out of Waiting.
	Deferred float64
	// CountsRunning is false where the page has no gauge of running work.
	CountsRunning bool
	// Occupied means that work is running, and CanFreeze that the gauges can be checked against
	// Progress.
	Occupied, CanFreeze bool
	// Overlap means that several models have served requests, some of which may be the same ones.
	Overlap bool
	// HandsOff means that the server's times seem to cover only the hand-off to another engine.
	HandsOff bool
	// Repeats means that the page has only later ranks, whose requests another pod shows too.
	Repeats bool

	Completed, Progress, Spent, Queued, Rejected Totals
	// Probed has the totals of each of the preset's.
	Probed []Totals

	Histograms map[SeriesID]Histogram
	// Summaries holds the p99 of each series that has one, and Summarized counts their requests.
	Summaries  Range
	Summarized Totals

	// Engine is nil unless it was asked for.
	Engine *Engine
}

// Blank reports whether a lazy server's page has none of its series. Such a page is idle only if
// the server is known to be the right one.
func (r *Reader) Blank(page promtext.Page) bool {
	return r.preset.Lazy.Prefix != "" && page.Skipped == 0 && !slices.ContainsFunc(r.names, pageView{r, page}.declares)
}

// Unused is the reading of a server that has had no request, or has no model loaded.
func (r *Reader) Unused() Reading {
	reading := Reading{Unused: true, CountsRunning: r.preset.SeesRunning()}
	if r.preset.SeesCompletions() {
		reading.Completed = Totals{}
	}
	if r.engine != nil {
		reading.Engine = &Engine{PerTokenIsMissing: r.engine.PerToken && !r.preset.PerToken.Given()}
	}
	return reading
}

// Read interprets a page.
func (r *Reader) Read(page promtext.Page) Reading {
	v := pageView{r, page}
	if v.onlyConstant() {
		return r.Unused()
	}
	if v.otherModelsOnly() {
		const text = "podModel matches no series: set it to a value of the label %s, or remove it"
		return Reading{Faults: AllFaults(fmt.Errorf(text, r.preset.ModelLabel))}
	}
	var reading Reading
	reading.Faults.Queue = v.readQueue(&reading)
	reading.Memory, reading.Faults.Memory = v.share(r.preset.Memory)
	v.readHints(&reading)
	if r.latency.Given() {
		reading.Faults.Latency = v.readLatency(&reading)
	}
	if r.engine != nil {
		reading.Engine = v.readEngine(&reading)
	}
	return reading
}

func (v pageView) readQueue(reading *Reading) error {
	var waitingErr, runningErr, completedErr, spentErr, queuedErr error
	reading.Waiting, waitingErr = v.count(v.preset.Waiting)
	reading.Running, runningErr = v.count(v.preset.Running)
	reading.Completed, completedErr = v.totals(v.preset.Completed)
	reading.CountsRunning = len(v.preset.Running) > 0 && runningErr == nil
	if !reading.CountsRunning && len(v.preset.Spent) > 0 {
		runningErr = unlessMissing(runningErr)
		reading.Spent, spentErr = v.totals(v.preset.Spent)
		reading.Queued, queuedErr = v.totals(v.preset.Queued)
	}
	// Beside a missing metric the others are a lower bound. Beside a garbled one they are not believed.
	for _, err := range []error{waitingErr, runningErr, completedErr, spentErr, queuedErr} {
		if unlessMissing(err) != nil {
			reading.Waiting, reading.Running = 0, 0
			return err
		}
	}
	if v.preset.strict {
		return cmp.Or(waitingErr, runningErr, completedErr)
	}
	return cmp.Or(waitingErr, runningErr)
}

// readHints reads what no signal depends on, so a fault here only loses the hint.
func (v pageView) readHints(reading *Reading) {
	reading.Progress, _ = v.totals(v.preset.Progress)
	reading.Rejected, _ = v.totals(v.preset.Rejected)
	occupied, _ := v.count(v.preset.Occupied)
	believed, _ := v.count(v.preset.NeverFrozen)
	deferred, _ := v.count(v.preset.Deferred)
	reading.Deferred = min(deferred, reading.Waiting)
	reading.Waiting -= reading.Deferred
	reading.Occupied = occupied+deferred > 0
	reading.HandsOff = v.handsOff(reading)
	reading.Repeats = v.hasOnly(v.preset.LaterRanks)

	showsProgress := len(reading.Progress) > 0
	for _, probed := range v.preset.Probed {
		totals, _ := v.totals(probed.Quantity)
		reading.Probed = append(reading.Probed, totals)
		showsProgress = showsProgress || len(totals) > 0
	}
	reading.CanFreeze = showsProgress && believed == 0

	if v.preset.ModelsOverlap {
		models := make(map[string]bool)
		for _, series := range v.ofModel(v.preset.Completed[0].Terms[0]) {
			if series.Value > 0 {
				models[series.Label(v.preset.ModelLabel)] = true
			}
		}
		reading.Overlap = len(models) > 1
	}
}

// missingError is the fault of a metric that the page does not have.
type missingError struct{ name, fix string }

func (e missingError) Error() string { return "no series of " + e.name + " found: " + e.fix }

// unlessMissing forgives a missing metric, but not a garbled one.
func unlessMissing(err error) error {
	if _, missing := errors.AsType[missingError](err); missing {
		return nil
	}
	return err
}
