package promtext

import (
	"bytes"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
)

// Series is one line of a page.
type Series struct {
	// Labels holds the name too. It is text from the reply, so it must not reach an error or a log.
	Labels labels.Labels
	// Value may be NaN, infinite or negative.
	Value float64
}

// Label returns a label's value, or "" if the series has none, which Prometheus treats alike.
func (s Series) Label(name string) string { return s.Labels.Get(name) }

// Lookup tells an empty label from a missing one.
func (s Series) Lookup(name string) (value string, ok bool) {
	return s.Labels.Get(name), s.Labels.Has(name)
}

// parseSeries reads lines that each hold a series, and stops at the first that does not. It drops
// textparse's errors, which quote their input.
func parseSeries(lines []byte, isOpenMetrics bool) []Series {
	// ToValidUTF8 also makes a copy, which textparse needs because it appends to its input.
	lines = bytes.ToValidUTF8(lines, []byte("\uFFFD"))
	var parser textparse.Parser
	if isOpenMetrics {
		parser = textparse.NewOpenMetricsParser(lines, labels.NewSymbolTable())
	} else {
		parser = textparse.NewPromParser(lines, labels.NewSymbolTable(), false)
	}
	var all []Series
	for {
		entry, err := parser.Next()
		if err != nil || entry != textparse.EntrySeries {
			return all
		}
		var series Series
		_, _, series.Value = parser.Series()
		parser.Labels(&series.Labels)
		all = append(all, series)
	}
}
