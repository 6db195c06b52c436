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
	names   []string
	parser  *promtext.Parser
}

// NewReader reads one model, or all if model is "". latency is one of the preset's, or zero.
func NewReader(preset *Preset, model string, latency Latency) *Reader {
	r := &Reader{preset: preset, latency: latency}
	if preset.ModelLabel != "" {
		r.model = model
	}
	for _, measure := range slices.Concat(preset.Waiting, preset.Running, preset.Memory, preset.Completed,
		preset.Progress, preset.NeverFrozen, preset.Occupied, preset.Spent, preset.Queued, preset.Rejected, latency.Count) {
		for _, selector := range slices.Concat(measure.Terms, measure.Extras, measure.Capacity) {
			r.names = append(r.names, selector.Name)
		}
	}
	if latency.Given() {
		r.names = append(r.names, latency.Series.Name)
	}
	if preset.Lazy.Constant != "" {
		r.names = append(r.names, preset.Lazy.Constant)
	}
	r.parser = promtext.NewParser(r.names...).Counting(preset.Lazy.Prefix)
	return r
}

// Parser returns the parser whose pages Read takes.
func (r *Reader) Parser() *promtext.Parser { return r.parser }

// Faults say, for each signal, why it cannot be read. They never quote the page.
type Faults struct{ Queue, Latency, Memory error }

// AllFaults gives every signal the same fault.
func AllFaults(err error) Faults { return Faults{err, err, err} }

// Counters holds lifetime totals by series. It is nil if the page has no such metric.
type Counters map[string]float64

// Reading is what one page says.
type Reading struct {
	Faults Faults
	// Unused means that the server has yet to create its series.
	Unused bool

	// Beside a fault of the queue, Waiting and Running are a lower bound.
	Waiting, Running, Memory float64
	// CountsRunning is false where the page has no gauge of running work.
	CountsRunning bool
	// Occupied means that work is running, and CanFreeze that the gauges can be checked against
	// Progress.
	Occupied, CanFreeze bool
	// Overlap means that several models have served requests, some of which may be the same ones.
	Overlap bool

	Completed, Progress, Spent, Queued, Rejected Counters

	Histograms map[string]Histogram
	// Summaries holds the p99 of each series that has one, and Summarized counts their requests.
	Summaries  Range
	Summarized Counters
}

// Blank reports whether a lazy server's page has none of its series. Such a page is idle only if
// the server is known to be the right one.
func (r *Reader) Blank(page promtext.Page) bool {
	return r.preset.Lazy.Prefix != "" && page.Skipped == 0 && !slices.ContainsFunc(r.names, page.Declares)
}

// Unused is the reading of a server that has had no request.
func (r *Reader) Unused() Reading {
	return Reading{Unused: true, CountsRunning: r.preset.SeesRunning(), Completed: Counters{}}
}

// Read interprets a page.
func (r *Reader) Read(page promtext.Page) Reading {
	v := view{r, page}
	if v.onlyConstants() {
		return r.Unused()
	}
	if v.otherModelsOnly() {
		return Reading{Faults: AllFaults(fmt.Errorf("podModel matches no series: set it to a value of the label %s, or remove it", r.preset.ModelLabel))}
	}
	var reading Reading
	reading.Faults.Queue = v.readQueue(&reading)
	reading.Memory, reading.Faults.Memory = v.share(r.preset.Memory)
	v.readHints(&reading)
	if r.latency.Given() {
		reading.Faults.Latency = v.readLatency(&reading)
	}
	return reading
}

// view is a page seen through a reader.
type view struct {
	*Reader
	page promtext.Page
}

func (v view) onlyConstants() bool {
	constant := v.preset.Lazy.Constant
	return v.page.Skipped == 0 && len(v.page.Series(constant)) > 0 &&
		!slices.ContainsFunc(v.names, func(name string) bool { return name != constant && len(v.page.Series(name)) > 0 })
}

func (v view) otherModelsOnly() (others bool) {
	if v.model == "" {
		return false
	}
	for _, name := range v.names {
		for _, series := range v.page.Series(name) {
			model := series.Label(v.preset.ModelLabel)
			if model == v.model {
				return false
			}
			others = others || model != ""
		}
	}
	return others
}

func (v view) readQueue(reading *Reading) error {
	var waiting, running, completed, spent, queued error
	reading.Waiting, waiting = v.total(v.preset.Waiting)
	reading.Running, running = v.total(v.preset.Running)
	reading.Completed, completed = v.counters(v.preset.Completed)
	reading.CountsRunning = len(v.preset.Running) > 0 && running == nil
	if !reading.CountsRunning && len(v.preset.Spent) > 0 {
		running = optional(running)
		reading.Spent, spent = v.counters(v.preset.Spent)
		reading.Queued, queued = v.counters(v.preset.Queued)
	}
	if garbled := cmp.Or(optional(waiting), optional(running), optional(completed), optional(spent), optional(queued)); garbled != nil {
		reading.Waiting, reading.Running = 0, 0
		return garbled
	}
	if !v.preset.strict {
		completed = nil
	}
	return cmp.Or(waiting, running, completed)
}

// readHints reads what no signal depends on, so a fault here only loses the hint.
func (v view) readHints(reading *Reading) {
	reading.Progress, _ = v.counters(v.preset.Progress)
	reading.Rejected, _ = v.counters(v.preset.Rejected)
	occupied, _ := v.total(v.preset.Occupied)
	believed, _ := v.total(v.preset.NeverFrozen)
	reading.Occupied = occupied > 0
	reading.CanFreeze = len(reading.Progress) > 0 && believed == 0

	if v.preset.ModelsOverlap {
		models := make(map[string]bool)
		for _, series := range v.pick(v.preset.Completed[0].Terms[0], false) {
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

// optional forgives a missing metric, but not a garbled one.
func optional(err error) error {
	if _, missing := errors.AsType[missingError](err); missing {
		return nil
	}
	return err
}
