// Package promtext reads chosen series from Prometheus's text format.
//
// Prometheus's textparse reads the series. It is given only the wanted lines, which is faster, and
// keeps it from refusing a whole page for a carriage return or a TYPE that it does not know.
package promtext

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
)

const (
	// MaxSeries limits the wanted series of one page.
	MaxSeries = 20000
	// MaxLineBytes limits a wanted line. Other lines may be longer.
	MaxLineBytes = 32 << 10
)

// formatError says what is wrong with a page, without quoting it.
type formatError string

func (e formatError) Error() string { return string(e) }

func formatErrorf(format string, args ...any) error { return formatError(fmt.Sprintf(format, args...)) }

// ErrEmpty is the error for a page with no metric on it. Some servers send that until their first
// request.
const ErrEmpty = formatError("the reply holds no metrics: check the path, and that metrics are enabled")

const (
	errHTML      = formatError("the reply is HTML, not Prometheus text: check the port and path")
	errTruncated = formatError("the reply ends in the middle of a line: " +
		"check that the server is healthy and that this is its metrics path")
)

// Page holds the wanted series of one reply. It shares no memory with the reply.
type Page struct {
	// A name maps to nil if the page declares it and has no series of it.
	series map[string][]Series
	// Skipped counts the series that were not wanted and have the parser's prefix.
	Skipped int
	// Unterminated means that the last series has no line feed. Unless the text is known to be whole,
	// its 12 may be the start of 1200.
	Unterminated bool
}

// Series returns the series with a wanted name, in the page's order.
func (p Page) Series(name string) []Series {
	if series := p.series[name]; len(series) > 0 {
		return series
	}
	return p.series[underscored(name)]
}

// Declares reports whether the page has a TYPE line or a series for a wanted name. Client libraries
// declare a metric before its first series exists.
func (p Page) Declares(name string) bool {
	_, exact := p.series[name]
	_, other := p.series[underscored(name)]
	return exact || other
}

func underscored(name string) string { return strings.ReplaceAll(name, ":", "_") }

// Parser picks series by name. It is safe for concurrent use.
type Parser struct {
	wanted map[string]bool
	// prefixes are the spellings of the prefix that Page.Skipped counts.
	prefixes [][]byte
}

// NewParser wants the series with exactly these names, so a histogram's buckets are NAME_bucket.
// A name with colons is also found with underscores in their place.
func NewParser(names ...string) *Parser {
	wanted := make(map[string]bool)
	for _, name := range names {
		wanted[name] = true
		wanted[underscored(name)] = true
	}
	return &Parser{wanted: wanted}
}

// Counting returns a parser that also sets Page.Skipped, for names that start with prefix.
func (p *Parser) Counting(prefix string) *Parser {
	if prefix == "" {
		return p
	}
	return &Parser{wanted: p.wanted, prefixes: [][]byte{[]byte(prefix), []byte(underscored(prefix))}}
}

// Parse reads a whole reply. Its error never quotes the reply.
func (p *Parser) Parse(body []byte) (Page, error) {
	s := scan{Parser: p, page: Page{series: make(map[string][]Series)}}
	for line := range bytes.Lines(body) {
		s.lineNumber++
		read := s.readLine
		if line[len(line)-1] != '\n' {
			read = s.readUnterminatedLine
		}
		if err := read(bytes.TrimSpace(line)); err != nil {
			return Page{}, err
		}
	}
	if !s.sawMetric {
		return Page{}, ErrEmpty
	}
	// Only OpenMetrics has exemplars and fractions in timestamps, and it always ends in this way.
	all := parseSeries(s.kept, bytes.HasSuffix(bytes.TrimSpace(body), []byte(endOfOpenMetrics)))
	if len(all) < len(s.keptLines) {
		return Page{}, garbled(s.keptLines[len(all)])
	}
	for _, series := range all {
		if name := series.Label(model.MetricNameLabel); p.wanted[name] {
			s.page.series[name] = append(s.page.series[name], series)
		}
	}
	return s.page, nil
}

const endOfOpenMetrics = "# EOF"

// scan is the state of one Parse.
type scan struct {
	*Parser
	page       Page
	lineNumber int
	sawMetric  bool
	// kept is the text of the lines that may be wanted, and keptLines has their numbers.
	kept      []byte
	keptLines []int
}

func (s *scan) readLine(line []byte) error {
	if len(line) == 0 {
		return nil
	}
	if line[0] == '#' {
		s.readComment(bytes.TrimSpace(line[1:]))
		return nil
	}
	s.sawMetric = true
	name, rest := cutName(line)
	// A line that starts with a brace has its name among the labels.
	if line[0] == '{' || s.wanted[string(name)] {
		return s.keep(line)
	}
	if line[0] == '<' {
		return errHTML
	}
	if len(name) == 0 || !looksLikeSample(rest) {
		return garbled(s.lineNumber)
	}
	for _, prefix := range s.prefixes {
		if bytes.HasPrefix(name, prefix) {
			s.page.Skipped++
			break
		}
	}
	return nil
}

// readUnterminatedLine takes what follows the last line feed. Prometheus accepts a series there, so
// hand-written exporters get away with it. Anything less than a whole series shows that the page was cut.
func (s *scan) readUnterminatedLine(line []byte) error {
	if len(line) == 0 || string(line) == endOfOpenMetrics {
		return nil
	}
	name, rest := cutName(line)
	opensLabels := len(name) > 0 && bytes.HasPrefix(rest, []byte("{"))
	if (s.sawMetric || opensLabels) && len(parseSeries(line, false)) == 0 {
		return errTruncated
	}
	s.page.Unterminated = true
	return s.readLine(line)
}

func (s *scan) readComment(text []byte) {
	declaration, isType := bytes.CutPrefix(text, []byte("TYPE "))
	if !isType {
		return
	}
	s.sawMetric = true
	family, kind := cutName(bytes.TrimSpace(declaration))
	name := string(family)
	if string(bytes.TrimSpace(kind)) == "histogram" {
		name += "_bucket"
	}
	if s.wanted[name] && s.page.series[name] == nil {
		s.page.series[name] = nil
	}
}

func (s *scan) keep(line []byte) error {
	if len(line) > MaxLineBytes {
		return formatErrorf("line %d of the reply is over %d bytes: export shorter labels", s.lineNumber, MaxLineBytes)
	}
	if len(s.keptLines) == MaxSeries {
		return formatErrorf("the reply has over %d series in the metrics that are read: export fewer", MaxSeries)
	}
	s.kept = append(s.kept, line...)
	s.kept = append(s.kept, '\n')
	s.keptLines = append(s.keptLines, s.lineNumber)
	return nil
}

func garbled(lineNumber int) error {
	return formatErrorf("line %d of the reply is not Prometheus text: check the port and path", lineNumber)
}

// looksLikeSample is the only check of what follows an unwanted name. It tells prose from metrics.
func looksLikeSample(text []byte) bool {
	if len(text) == 0 || text[0] != '{' && text[0] != ' ' && text[0] != '\t' {
		return false
	}
	if last := text[len(text)-1]; last >= '0' && last <= '9' {
		return true
	}
	lastField := text[bytes.LastIndexAny(text, " \t}")+1:]
	_, err := strconv.ParseFloat(string(lastField), 64)
	return err == nil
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
