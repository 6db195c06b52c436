package trace

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxCellBytes is far more than any number or date needs.
const maxCellBytes = 64

// maxKeptBytes limits the text that is held in memory: about 60 bytes for each of maxRequests.
const maxKeptBytes = 300 << 20

// sheet holds the text of the columns that matter, and what has been settled about it. The text is
// interpreted a column at a time, since one cell alone is often ambiguous.
type sheet struct {
	options Options
	// columns is nil for a role that the file lacks.
	columns [roleCount]*column
	// lines has each row's line number.
	lines     []int
	keptBytes int

	// pointIsDecimal is set for formats in which 1.234 never means a thousand and more.
	pointIsDecimal bool
	// hasMooncakeNames is set for a format that counts in milliseconds without saying so.
	hasMooncakeNames bool
	// hasMonths is set if there is a column of months, so that day numbers start again.
	hasMonths   bool
	decimalMark string
	// zone is for dates that have none.
	zone        *time.Location
	assumptions []Assumption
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
	if len(s.lines) == maxRequests {
		return lineError(line, "the trace is over the limit of %d requests: replay a part", maxRequests)
	}
	s.lines = append(s.lines, line)
	for _, c := range s.columns {
		if c == nil {
			continue
		}
		text := strings.TrimSpace(cell(c))
		if len(text) > maxCellBytes {
			// The dots make it neither a number nor a date, so it is refused if the column is needed.
			text = text[:maxCellBytes/2] + "..."
		}
		s.keptBytes += len(text)
		if s.keptBytes > maxKeptBytes {
			return lineError(line, "the columns that are read are over the limit of %d MiB: replay a part",
				maxKeptBytes>>20)
		}
		c.cells.add(text)
	}
	return nil
}

// assume records a guess, once, with the flag that overrides it.
func (s *sheet) assume(flag, format string, args ...any) {
	assumption := Assumption{Text: fmt.Sprintf(format, args...), Flag: flag}
	if !slices.Contains(s.assumptions, assumption) {
		s.assumptions = append(s.assumptions, assumption)
	}
}

// cellError names a cell, and then its problem.
func (s *sheet) cellError(c *column, row int, problem string, args ...any) error {
	cell := c.cells.at(row)
	if cell == "" {
		return lineError(s.lines[row], "%s has no value: fill it in, or remove the row", c.name)
	}
	return lineError(s.lines[row], "%s %q %s", c.name, cell, fmt.Sprintf(problem, args...))
}

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}
