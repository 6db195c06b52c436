package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Options settles what a file leaves open. Errors name each option by its flag.
type Options struct {
	// The columns are found by their usual names where these are empty.
	ArrivalColumn, DurationColumn, InputTokensColumn, OutputTokensColumn string
	// ArrivalUnit and DurationUnit are such as "ms".
	ArrivalUnit, DurationUnit string
	// DecimalMark is "." or ",", and DateOrder "dmy" or "mdy".
	DecimalMark, DateOrder string
}

func (o Options) check() error {
	for _, unit := range []string{o.ArrivalUnit, o.DurationUnit} {
		if unit != "" && unitNamed(unit) == 0 {
			return fmt.Errorf("there is no unit %q: use ns, us, ms, s, min, h or d", unit)
		}
	}
	if !slices.Contains([]string{"", ".", ","}, o.DecimalMark) {
		return errors.New(`--decimal-mark must be "." or ","`)
	}
	if !slices.Contains([]string{"", "dmy", "mdy"}, o.DateOrder) {
		return errors.New("--date-order must be dmy or mdy")
	}
	return nil
}

// ReadFile is Read for a path, which its errors name.
func ReadFile(path string, options Options) ([]Request, error) {
	file, err := os.Open(path) //nolint:gosec // The user names a file of their own.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	requests, err := Read(file, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return requests, nil
}

// Read returns the requests in CSV, TSV or JSON Lines, gzipped or not, in order of arrival.
func Read(input io.Reader, options Options) ([]Request, error) {
	return read(input, options, MaxBytes)
}

func read(input io.Reader, options Options, maxBytes int) ([]Request, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	text, err := openText(input, maxBytes)
	if err != nil {
		return nil, err
	}
	found, err := readSheet(text, options)
	if err != nil {
		return nil, err
	}
	if len(found.lines) == 0 {
		return nil, errors.New("there are no requests below the header")
	}
	requests, err := found.requests(options)
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return requests, err
}

// openText undoes compression and UTF-16, and ends every line with a line feed.
func openText(input io.Reader, maxBytes int) (*bufio.Reader, error) {
	raw := bufio.NewReader(input)
	input = raw
	// A read that fails here fails again below, where it is reported.
	magic, _ := raw.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
		input = unzipped
	case slices.Contains([]string{"PK\x03\x04", "PAR1", "\x28\xb5\x2f\xfd"}, string(magic)):
		return nil, errors.New("this is a workbook, Parquet file or archive: export it as CSV or JSON Lines, gzipped or not")
	}
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	return bufio.NewReader(&lineReader{input: decoded, maxBytes: maxBytes}), nil
}

// lineReader turns CR and CRLF into LF, and enforces the limits on size.
type lineReader struct {
	input                       io.Reader
	maxBytes, total, line, used int
	afterCR                     bool
}

func (l *lineReader) Read(buffer []byte) (int, error) {
	n, err := l.input.Read(buffer)
	if l.total += n; l.total > l.maxBytes {
		return 0, fmt.Errorf("the trace is over the limit of %d MiB uncompressed: drop other columns, or replay a part", l.maxBytes>>20)
	}
	kept := 0
	for _, b := range buffer[:n] {
		joined := l.afterCR && b == '\n'
		if l.afterCR = b == '\r'; joined {
			continue
		}
		if l.used++; b == '\r' || b == '\n' {
			b, l.line, l.used = '\n', l.line+1, 0
		}
		if l.used > MaxLineBytes {
			return 0, lineError(l.line+1, "longer than the limit of %d MiB: put one request on each line", MaxLineBytes>>20)
		}
		buffer[kept] = b
		kept++
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return 0, fmt.Errorf("the gzip data is damaged or cut short: %w", err)
	}
	return kept, err
}

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

// requests interprets the cells, a column at a time, since one cell alone is often ambiguous.
func (s *sheet) requests(options Options) ([]Request, error) {
	s.decimalMark = cmp.Or(options.DecimalMark, s.evidentMark())
	arrivals, err := s.arrivals(options)
	if err != nil {
		return nil, err
	}
	// Each column's text is let go once it is read, to make room for the next one's numbers.
	s.columns[arrivalRole].cells = cells{}
	var values [roleCount][]float64
	for role := durationRole; role < roleCount; role++ {
		c := s.columns[role]
		switch {
		case c == nil:
			values[role] = make([]float64, len(arrivals))
			continue
		case role == durationRole:
			values[role], err = s.quantities(c, cmp.Or(unitNamed(options.DurationUnit), c.unit, 1))
		default:
			values[role], err = s.quantities(c, 0)
		}
		if err != nil {
			return nil, err
		}
		c.cells = cells{}
	}
	requests := make([]Request, len(arrivals))
	for i, arrival := range arrivals {
		requests[i] = FromTokens(arrival, values[inputRole][i], values[outputRole][i])
		if s.columns[durationRole] != nil {
			requests[i].Duration = values[durationRole][i]
		}
		if requests[i].Duration > MaxSpan.Seconds() {
			return nil, lineError(s.lines[i], "the request runs for over %d days: check the value and --duration-unit", maxDays)
		}
	}
	return requests, nil
}

const maxDays = int(MaxSpan / (24 * time.Hour))

// arrivals counts from the first request, unless the trace has a zero of its own.
func (s *sheet) arrivals(options Options) ([]float64, error) {
	c := s.columns[arrivalRole]
	var values []float64
	var err error
	dated := looksLikeDate(c.cells.at(0))
	if dated {
		values, err = s.dates(c, options.DateOrder)
	} else {
		values, err = s.offsets(c, cmp.Or(unitNamed(options.ArrivalUnit), c.unit))
	}
	if err != nil {
		return nil, err
	}
	first, last := slices.Min(values), slices.Max(values)
	if last-first > MaxSpan.Seconds() {
		from, to := slices.Index(values, first), slices.Index(values, last)
		return nil, lineError(s.lines[to], "%s %q is over the limit of %d days after %q on line %d: check both, and --arrival-unit",
			c.name, c.cells.at(to), maxDays, c.cells.at(from), s.lines[from])
	}
	if dated || last > MaxSpan.Seconds() {
		for i := range values {
			values[i] -= first
		}
	}
	return values, nil
}

// offsets reads arrivals that are numbers, in a unit that is zero if nothing names it.
func (s *sheet) offsets(c *column, unit float64) ([]float64, error) {
	values, err := s.quantities(c, cmp.Or(unit, 1))
	if err != nil || unit != 0 {
		return values, err
	}
	first, last := slices.Min(values), slices.Max(values)
	if first > 36526 && last < 55000 && last-first < float64(maxDays) {
		return nil, lineError(s.lines[0], "%s %q could be a spreadsheet's date or seconds: give --arrival-unit d or --arrival-unit s", c.name, c.cells.at(0))
	}
	// Unix times of this century are about 1e9 seconds, so their size gives their unit away.
	for unit = 1; first*unit >= 1e11 && unit > 2e-9; {
		unit /= 1000
	}
	if unit < 1 {
		for i := range values {
			values[i] = (values[i] - first) * unit
		}
	}
	return values, nil
}
