// Package promtext reads chosen series from Prometheus's text format. It is several times faster
// than a full parser because it looks no further than the name and the end of any other line.
package promtext

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// MaxSeries limits the wanted series of one page.
	MaxSeries = 20000
	// MaxLineBytes limits a wanted line. Other lines may be longer.
	MaxLineBytes = 32 << 10
	// Unfinished pages may each hold ownBytes, which is several times a vLLM pod's, and share
	// sharedBytes beyond that. Servers that stall in large replies then neither exhaust memory nor
	// fail the others.
	ownBytes    = 64 << 10
	sharedBytes = 32 << 20
	// entryBytes is what a series or a label takes beside its text.
	entryBytes = 32
)

// FormatError says what is wrong with a page, without quoting it.
type FormatError string

func (e FormatError) Error() string { return string(e) }

// ErrEmpty is the error for a page with no metric on it. Some servers send that until their first
// request.
const ErrEmpty = FormatError("the reply holds no metrics: check the path, and that metrics are enabled")

const (
	errTruncated = FormatError("the reply ends in the middle of a line: check that the server is healthy and that this is its metrics path")
	errCrowded   = FormatError("the replies being read hold too many series or labels in all: export fewer, and check for servers that stall")
	errHTML      = FormatError("the reply is HTML, not Prometheus text: check the port and path")
)

var lineReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, MaxLineBytes) }}

// Parser picks series by name. It is safe for concurrent use.
type Parser struct {
	// wanted maps each spelling to itself, which saves copying a name out of every line.
	wanted map[string]string
	prefix string
	// borrowed is the part of sharedBytes that is in use.
	borrowed atomic.Int64
}

// NewParser wants the series with exactly these names, so a histogram's buckets are NAME_bucket.
// A name with colons is also found with underscores in their place.
func NewParser(names ...string) *Parser {
	p := &Parser{wanted: make(map[string]string)}
	for _, name := range names {
		p.wanted[name] = name
		p.wanted[underscored(name)] = underscored(name)
	}
	return p
}

// Counting returns a parser that also sets Page.Skipped, for names that start with prefix.
func (p *Parser) Counting(prefix string) *Parser { return &Parser{wanted: p.wanted, prefix: prefix} }

func underscored(name string) string { return strings.ReplaceAll(name, ":", "_") }

// Page holds the wanted series of one reply.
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

// Parse reads to the end. Its error is a FormatError or the reader's own.
func (p *Parser) Parse(text io.Reader) (Page, error) {
	reader := lineReaders.Get().(*bufio.Reader)
	reader.Reset(text)
	defer func() {
		reader.Reset(nil)
		lineReaders.Put(reader)
	}()

	s := scan{Parser: p, page: Page{series: make(map[string][]Series)}}
	defer func() { p.borrowed.Add(-s.loan) }()
	for {
		line, err := reader.ReadSlice('\n')
		s.lineNumber++
		switch {
		case err == nil:
			err = s.line(trim(line))
		case errors.Is(err, bufio.ErrBufferFull):
			err = s.skipLongLine(trim(line), reader)
		case err == io.EOF: //nolint:errorlint // Readers never wrap it.
			return s.finish(trim(line))
		}
		if err != nil {
			return Page{}, err
		}
	}
}

// scan is the state of one Parse.
type scan struct {
	*Parser
	page       Page
	lineNumber int
	kept       int
	// held is the page's size in bytes, and loan the part beyond ownBytes.
	held, loan int64
	sawMetric  bool
}

func (s *scan) line(line []byte) error {
	if len(line) == 0 {
		return nil
	}
	if line[0] == '#' {
		s.comment(trim(line[1:]))
		return nil
	}
	s.sawMetric = true
	name, rest := cutName(line)
	if line[0] == '{' {
		return s.keep("", line)
	}
	if len(name) == 0 || len(rest) == 0 || rest[0] != '{' && !isSpace(rest[0]) {
		return s.garbled(line)
	}
	if wanted, ok := s.wanted[string(name)]; ok {
		return s.keep(wanted, rest)
	}
	if !endsWithNumber(rest) {
		return s.garbled(line)
	}
	if s.hasPrefix(name) {
		s.page.Skipped++
	}
	return nil
}

func (s *scan) hasPrefix(name []byte) bool {
	if s.prefix == "" || len(name) < len(s.prefix) {
		return false
	}
	for i := range len(s.prefix) {
		if name[i] != s.prefix[i] && (s.prefix[i] != ':' || name[i] != '_') {
			return false
		}
	}
	return true
}

func (s *scan) comment(text []byte) {
	declaration, ok := bytes.CutPrefix(text, []byte("TYPE "))
	if !ok {
		return
	}
	s.sawMetric = true
	name, kind := cutName(trim(declaration))
	suffix := ""
	if string(trim(kind)) == "histogram" {
		suffix = "_bucket"
	}
	if wanted, ok := s.wanted[string(name)+suffix]; ok && s.page.series[wanted] == nil {
		s.page.series[wanted] = nil
	}
}

// keep parses what follows a name. The name is empty where it stands quoted among the labels.
func (s *scan) keep(name string, rest []byte) error {
	quotedName, series, ok := parseSeries(string(rest))
	if !ok || (name == "") == (quotedName == "") {
		return s.garbled(rest)
	}
	if name == "" {
		if name, ok = s.wanted[quotedName]; !ok {
			return nil
		}
	}
	if s.kept++; s.kept > MaxSeries {
		return FormatError(fmt.Sprintf("the reply has over %d series in the metrics that are read: export fewer", MaxSeries))
	}
	s.held += int64(len(rest) + entryBytes*(1+cap(series.Labels)))
	if more := s.held - ownBytes - s.loan; more > 0 {
		if s.loan += more; s.borrowed.Add(more) > sharedBytes {
			return errCrowded
		}
	}
	s.page.series[name] = append(s.page.series[name], series)
	return nil
}

func (s *scan) skipLongLine(start []byte, reader *bufio.Reader) error {
	name, _ := cutName(start)
	if _, wanted := s.wanted[string(name)]; wanted {
		return FormatError(fmt.Sprintf("line %d of the reply is over %d bytes: export shorter labels", s.lineNumber, MaxLineBytes))
	}
	if len(name) == 0 && !bytes.HasPrefix(start, []byte("#")) {
		return s.garbled(start)
	}
	for {
		_, err := reader.ReadSlice('\n')
		if err == io.EOF {
			return errTruncated
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// finish takes what follows the last line feed. Prometheus accepts a series there, so hand-written
// exporters get away with it. Anything less than a whole series shows that the page was cut.
func (s *scan) finish(tail []byte) (Page, error) {
	if len(tail) > 0 && string(tail) != "# EOF" {
		_, rest := cutName(tail)
		if _, _, whole := parseSeries(string(rest)); !whole && s.sawMetric {
			return Page{}, errTruncated
		}
		if err := s.line(tail); err != nil {
			return Page{}, err
		}
		s.page.Unterminated = true
	}
	if !s.sawMetric {
		return Page{}, ErrEmpty
	}
	return s.page, nil
}

func (s *scan) garbled(line []byte) error {
	if bytes.HasPrefix(line, []byte("<")) {
		return errHTML
	}
	return FormatError(fmt.Sprintf("line %d of the reply is not Prometheus text: check the port and path", s.lineNumber))
}

// endsWithNumber is the only check of an unwanted line. It is enough to tell prose from metrics.
func endsWithNumber(text []byte) bool {
	if last := text[len(text)-1]; last >= '0' && last <= '9' {
		return true
	}
	_, ok := parseValue(string(text[bytes.LastIndexAny(text, " \t}")+1:]))
	return ok
}
