package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// Options settles what a file leaves open. Errors and assumptions name each option by its flag.
type Options struct {
	// The columns are found by their usual names where these are empty.
	ArrivalColumn, DateColumn              string
	DurationColumn, StartColumn, EndColumn string
	InputTokensColumn, OutputTokensColumn  string
	// ArrivalUnit and DurationUnit are such as "ms". The first also applies to starts and ends.
	ArrivalUnit, DurationUnit string
	// DecimalMark is "." or ",".
	DecimalMark string
	// DateOrder is "dmy", "mdy" or "ymd", and TimeZone such as "Europe/Berlin".
	DateOrder, TimeZone string
	// TimeOfDay, for times with no date, is "one-day" or "in-order".
	TimeOfDay string
	// CountFrom says where the replay of numbers and times of day starts: at "zero" or the "first" request.
	CountFrom string
}

// The values of the options.
const (
	dayFirst, monthFirst, yearFirst = "dmy", "mdy", "ymd"
	oneDay, inOrder                 = "one-day", "in-order"
	fromZero, fromFirst             = "zero", "first"
)

func (o Options) check() error {
	for _, unit := range []string{o.ArrivalUnit, o.DurationUnit} {
		if unit != "" && unitNamed(unit) == 0 {
			return fmt.Errorf("there is no unit %q: use ns, us, ms, s, min, h or d", unit)
		}
	}
	switch {
	case !slices.Contains([]string{"", ".", ","}, o.DecimalMark):
		return errors.New(`--decimal-mark must be "." or ","`)
	case !slices.Contains([]string{"", dayFirst, monthFirst, yearFirst}, o.DateOrder):
		return errors.New("--date-order must be dmy, mdy or ymd")
	case !slices.Contains([]string{"", oneDay, inOrder}, o.TimeOfDay):
		return errors.New("--time-of-day must be one-day or in-order")
	case !slices.Contains([]string{"", fromZero, fromFirst}, o.CountFrom):
		return errors.New("--count-from must be zero or first")
	case o.DurationColumn != "" && cmp.Or(o.StartColumn, o.EndColumn) != "":
		return errors.New("give --duration-column, or --start-column and --end-column, not both")
	}
	return nil
}

// ReadFile is Read for a path, which its errors name.
func ReadFile(path string, options Options) (Trace, error) {
	file, err := os.Open(path) //nolint:gosec // The user names a file of their own.
	if err != nil {
		return Trace{}, err
	}
	defer file.Close()
	trace, err := Read(file, options)
	if err != nil {
		return Trace{}, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

// Read takes CSV, TSV or JSON Lines, gzipped or not.
func Read(input io.Reader, options Options) (Trace, error) {
	return read(input, options, maxTraceBytes)
}

func read(input io.Reader, options Options, maxBytes int) (Trace, error) {
	if err := options.check(); err != nil {
		return Trace{}, err
	}
	zone, err := time.LoadLocation(options.TimeZone)
	if err != nil {
		return Trace{}, fmt.Errorf("--time-zone: %w: give one such as Europe/Berlin", err)
	}
	text, err := openText(input, maxBytes)
	if err != nil {
		return Trace{}, err
	}
	s, err := readSheet(text, options)
	if err != nil {
		return Trace{}, err
	}
	if len(s.lines) == 0 {
		return Trace{}, errors.New("there are no requests below the header")
	}
	s.zone = zone
	requests, err := s.requests()
	if err != nil {
		return Trace{}, err
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return Trace{Requests: requests, Assumptions: s.assumptions}, nil
}
