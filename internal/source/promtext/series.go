package promtext

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/prometheus/common/model"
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

func (s Series) name() string { return s.Labels.Get(model.MetricNameLabel) }

// bareLabel matches a label whose name has no quotes, with its value.
var bareLabel = regexp.MustCompile(`([\w:]+)(\s*=\s*"(?:\\.|[^\\"])*")`)

// parseSeries reads one line.
func parseSeries(line []byte) (Series, bool) {
	// ToValidUTF8 also makes a copy, which textparse needs because it appends to its input.
	sample := bytes.ToValidUTF8(withoutTrailer(line), []byte("\uFFFD"))
	if series, ok := parseStrictly(sample); ok {
		return series, true
	}
	// Hand-written exporters use label names such as 95th or k8s:node, which textparse takes only in quotes.
	return parseStrictly(bareLabel.ReplaceAll(sample, []byte(`"$1"$2`)))
}

// parseStrictly drops textparse's errors, which quote their input.
func parseStrictly(sample []byte) (series Series, ok bool) {
	parser := textparse.NewPromParser(sample, labels.NewSymbolTable(), false)
	entry, err := parser.Next()
	if err != nil || entry != textparse.EntrySeries {
		return Series{}, false
	}
	_, _, series.Value = parser.Series()
	parser.Labels(&series.Labels)
	return series, true
}

func isSeries(line []byte) bool {
	_, ok := parseSeries(line)
	return ok
}

// withoutTrailer cuts off the timestamp and the exemplar. OpenMetrics writes both in ways that the
// classic format refuses, as in: a{b="c"} 1 1700000000.5 # {trace="d"} 0.3.
func withoutTrailer(line []byte) []byte {
	_, rest := cutName(line)
	rest = bytes.TrimSpace(rest)
	if bytes.HasPrefix(rest, []byte("{")) {
		rest = bytes.TrimSpace(afterUnquoted(rest, '}'))
	}
	valueLength := bytes.IndexAny(rest, " \t")
	if valueLength < 0 {
		return line
	}
	trailer := rest[valueLength:]
	timestamp, _, _ := bytes.Cut(trailer, []byte(" # "))
	timestamp = bytes.TrimSpace(timestamp)
	if len(timestamp) > 0 && !isNumber(timestamp) {
		return line
	}
	return line[:len(line)-len(trailer)]
}

// afterUnquoted returns what follows the first mark outside double quotes, or nil if there is none.
func afterUnquoted(text []byte, mark byte) []byte {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case text[i] == mark && !quoted:
			return text[i+1:]
		}
	}
	return nil
}

// inNames is a table because it is asked about most bytes of a page.
var inNames = func() (table [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:") {
		table[b] = true
	}
	return table
}()

func cutName(text []byte) (name, rest []byte) {
	end := 0
	for end < len(text) && inNames[text[end]] {
		end++
	}
	return text[:end], text[end:]
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isNumber(text []byte) bool {
	_, err := strconv.ParseFloat(string(text), 64)
	return err == nil
}
