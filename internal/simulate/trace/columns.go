package trace

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// role is what a column is for.
type role int

const (
	arrivalRole role = iota
	durationRole
	inputRole
	outputRole
	roleCount
)

// maxCellBytes is far more than any number or date needs.
const maxCellBytes = 64

// maxKeptBytes limits the text that is held in memory: about 60 bytes for each of MaxRequests.
const maxKeptBytes = 300 << 20

// sheet holds the text of the columns that matter. Those that the file lacks are nil.
type sheet struct {
	columns [roleCount]*column
	// lines has each row's line number.
	lines     []int
	keptBytes int
	// pointIsDecimal is set for formats in which 1.234 never means a thousand and more.
	pointIsDecimal bool
	decimalMark    string
}

type column struct {
	name  string
	index int
	// unit is the seconds in the unit that the name gives, or zero.
	unit  float64
	cells cells
}

// add appends a row, whose cells it gets from cell.
func (s *sheet) add(line int, cell func(*column) string) error {
	if len(s.lines) == MaxRequests {
		return lineError(line, "the trace is over the limit of %d requests: replay a part", MaxRequests)
	}
	s.lines = append(s.lines, line)
	for _, c := range s.columns {
		if c == nil {
			continue
		}
		text := strings.TrimSpace(cell(c))
		if text == "" {
			return lineError(line, "%s has no value: fill it in, or remove the row", c.name)
		}
		if len(text) > maxCellBytes {
			return lineError(line, "%s %.20q... is too long for a number or a date", c.name, text)
		}
		if s.keptBytes += len(text); s.keptBytes > maxKeptBytes {
			return lineError(line, "the columns that are read are over the limit of %d MiB: replay a part", maxKeptBytes>>20)
		}
		c.cells.add(text)
	}
	return nil
}

// search is how to find one role's column.
type search struct {
	flag, given string
	// best wins over the other usual names. All are folded, and have no unit.
	best   string
	others []string
}

func searches(o Options) [roleCount]search {
	return [roleCount]search{
		{"--arrival-column", o.ArrivalColumn, "arrival", []string{
			"arrivaltime", "arrivedat", "timestamp", "ts", "time", "datetime", "gmtcreate", "createdat", "enqueuedat", "submittedat",
		}},
		{"--duration-column", o.DurationColumn, "duration", []string{"exectime", "executiontime", "runtime", "servicetime", "processingtime"}},
		{"--input-tokens-column", o.InputTokensColumn, "inputtokens", []string{"contexttokens", "prompttokens", "inputlength"}},
		{"--output-tokens-column", o.OutputTokensColumn, "outputtokens", []string{"generatedtokens", "completiontokens", "outputlength"}},
	}
}

// matches returns the columns that could fill the role.
func (s search) matches(names []string) []*column {
	var best, others []*column
	for i, name := range names {
		stem, unit := splitUnit(name)
		c := &column{name: printable(name), index: i, unit: unit}
		switch {
		case s.given != "":
			if fold(name) == fold(s.given) {
				best = append(best, c)
			}
		case stem == s.best:
			best = append(best, c)
		case slices.Contains(s.others, stem):
			others = append(others, c)
		}
	}
	if len(best) > 0 {
		return best
	}
	return others
}

// newSheet finds the columns among a header's names.
func newSheet(names []string, options Options) (*sheet, error) {
	s, all := new(sheet), searches(options)
	missing := func(what, flag string) error {
		shown := printable(strings.Join(names, ", "))
		return fmt.Errorf("no column for %s among: %s. Name it with %s", what, shown, flag)
	}
	for role, search := range all {
		switch found := search.matches(names); {
		case len(found) == 1:
			s.columns[role] = found[0]
		case len(found) > 1:
			return nil, fmt.Errorf("columns %s and %s both fit: name one with %s, or rename one", found[0].name, found[1].name, search.flag)
		case search.given != "":
			return nil, missing(fmt.Sprintf("%q", search.given), search.flag)
		}
	}
	arrival := s.columns[arrivalRole]
	if arrival == nil {
		return nil, missing("the arrival time", all[arrivalRole].flag)
	}
	if s.columns[durationRole] == nil && s.columns[outputRole] == nil {
		return nil, missing("the duration", all[durationRole].flag+", or token counts with "+all[outputRole].flag)
	}
	// Mooncake's format counts in milliseconds without saying so.
	if output := s.columns[outputRole]; output != nil && fold(output.name) == "outputlength" && fold(arrival.name) == "timestamp" {
		arrival.unit = unitNamed("ms")
	}
	return s, nil
}

// fold drops the letter case and punctuation of a name.
func fold(name string) string { return strings.Join(words(name), "") }

// words splits execTimeMs, "Exec time (ms)" and exec_time_ms alike.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, letter := range name {
		if unicode.IsUpper(letter) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(letter))
		previous = letter
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func splitUnit(name string) (stem string, unit float64) {
	parts := words(name)
	if last := len(parts) - 1; last > 0 && unitNamed(parts[last]) != 0 {
		return strings.Join(parts[:last], ""), unitNamed(parts[last])
	}
	// A name in one letter case, such as DURATIONMS, hides where its words end.
	stem = strings.Join(parts, "")
	for _, suffix := range []string{"milliseconds", "microseconds", "nanoseconds", "seconds", "millis", "ms"} {
		if before, found := strings.CutSuffix(stem, suffix); found {
			return before, unitNamed(suffix)
		}
	}
	return stem, 0
}

// unitNamed returns the seconds in a unit, or zero if there is no such unit.
func unitNamed(name string) float64 {
	switch strings.ToLower(name) {
	case "ns", "nanos", "nanoseconds":
		return 1e-9
	case "us", "µs", "micros", "microseconds":
		return 1e-6
	case "ms", "msec", "millis", "milliseconds":
		return 1e-3
	case "s", "sec", "secs", "seconds":
		return 1
	case "min", "mins", "minutes":
		return 60
	case "h", "hours":
		return 3600
	case "d", "days":
		return 86400
	default:
		return 0
	}
}

// printable makes a file's text safe and short enough for an error on a terminal.
func printable(text string) string {
	return fmt.Sprintf("%.200s", strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.TrimSpace(text)))
}
