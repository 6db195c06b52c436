package trace

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// parseNumber reads a number with the given decimal mark. The other mark, a space or an apostrophe
// may separate thousands.
func parseNumber(text, mark string) (float64, bool) {
	whole, fraction, marked := strings.Cut(norm.NFKC.String(text), mark)
	if i := strings.IndexAny(whole, ".,' "); i >= 0 {
		groups := strings.Split(whole, whole[i:i+1])
		isUneven := slices.ContainsFunc(groups[1:], func(group string) bool { return len(group) != 3 })
		if i < 1 || i > 3 || whole[0] == '0' || isUneven {
			return 0, false
		}
		whole = strings.Join(groups, "")
	}
	if strings.ContainsAny(whole, ".,") {
		return 0, false
	}
	if marked {
		whole += "." + fraction
	}
	// ParseFloat also takes NaN, infinities, hexadecimal and underscores.
	if strings.Trim(whole, "0123456789.eE+-") != "" {
		return 0, false
	}
	value, err := strconv.ParseFloat(whole, 64)
	return value, err == nil
}

// parseSpan reads a time that carries its own unit: 1m30s, 250 ms or 0:01:30.
func parseSpan(text, mark string) (seconds float64, ok bool) {
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		for _, part := range parts {
			value, ok := parseNumber(part, mark)
			if !ok || math.Signbit(value) {
				return 0, false
			}
			seconds = 60*seconds + value
		}
		return seconds, true
	}
	if mark == "," && strings.Contains(text, ".") {
		return 0, false
	}
	span, err := time.ParseDuration(strings.NewReplacer(" ", "", mark, ".").Replace(text))
	return span.Seconds(), err == nil
}

// wholeCount is the unit of a quantity that is no time.
const wholeCount = 0

// parseQuantity returns seconds, or a wholeCount.
func parseQuantity(text, mark string, unit float64) (float64, bool) {
	value, ok := parseNumber(text, mark)
	switch {
	case unit == wholeCount:
		return value, ok && value == math.Trunc(value)
	case ok:
		return value * unit, true
	default:
		return parseSpan(text, mark)
	}
}

// evidentMark returns the decimal mark of the first cell that can be read with only one, or "".
func (s *sheet) evidentMark() string {
	for row := range s.lines {
		for _, role := range []role{arrivalRole, durationRole, startRole, endRole, inputRole, outputRole} {
			c := s.columns[role]
			if c == nil || !strings.ContainsAny(c.cells.at(row), ".,") {
				continue
			}
			unit := 1.0
			if role == inputRole || role == outputRole {
				unit = wholeCount
			}
			_, point := parseQuantity(c.cells.at(row), ".", unit)
			_, comma := parseQuantity(c.cells.at(row), ",", unit)
			if point && !comma {
				return "."
			}
			if comma && !point {
				return ","
			}
		}
	}
	return ""
}

// markFor settles a column's decimal mark, where every mark in the file is followed by three digits.
func (s *sheet) markFor(c *column, unit float64) (string, error) {
	if s.decimalMark != "" {
		return s.decimalMark, nil
	}
	row := c.cells.index(func(cell string) bool {
		_, ok := parseNumber(cell, ".")
		return ok && strings.ContainsAny(cell, ".,")
	})
	if row < 0 {
		return ".", nil
	}
	mark := ","
	if strings.Contains(c.cells.at(row), ".") {
		mark = "."
	}
	if mark == "." && s.pointIsDecimal {
		return mark, nil
	}
	// Seconds that all have three digits after one mark were written to the millisecond.
	allHaveIt := c.cells.index(func(cell string) bool { return !strings.Contains(cell, mark) }) < 0
	if unit == 1 && allHaveIt && !s.pointIsDecimal {
		s.assume("--decimal-mark", "%s %q has a decimal mark, not a thousands separator", c.name, c.cells.at(row))
		return mark, nil
	}
	return "", s.cellError(c, row,
		"could have a decimal mark or a thousands separator: give --decimal-mark . or --decimal-mark ,")
}

// isNumber is true of a number with either decimal mark, and with no unit of its own.
func isNumber(cell string) bool {
	_, withPoint := parseNumber(cell, ".")
	if withPoint {
		return true
	}
	_, withComma := parseNumber(cell, ",")
	return withComma
}

// quantities reads a column as seconds, given the seconds in its unit, or as a wholeCount.
func (s *sheet) quantities(c *column, unit float64) ([]float64, error) {
	mark, err := s.markFor(c, unit)
	if err != nil {
		return nil, err
	}
	values := make([]float64, c.cells.count())
	for row, cell := range c.cells.all() {
		value, ok := parseQuantity(cell, mark, unit)
		switch {
		case !ok && unit == wholeCount:
			return nil, s.cellError(c, row, "is not a whole number: correct it, or remove the row")
		case !ok || math.IsInf(value, 0):
			return nil, s.cellError(c, row, "is not a number such as 12%s5: correct it, or remove the row", mark)
		case value < 0:
			return nil, s.cellError(c, row, "is negative: correct it, or remove the row")
		}
		values[row] = value
	}
	return values, nil
}
