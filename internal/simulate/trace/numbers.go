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
		if i < 1 || i > 3 || whole[0] == '0' || slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 }) {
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

// parseQuantity returns seconds, or a whole count if unit is zero.
func parseQuantity(text, mark string, unit float64) (float64, bool) {
	value, ok := parseNumber(text, mark)
	switch {
	case unit == 0:
		return value, ok && value == math.Trunc(value)
	case ok:
		return value * unit, true
	default:
		return parseSpan(text, mark)
	}
}

// evidentMark returns the decimal mark of the first cell that can be read with only one, or "".
func (s *sheet) evidentMark() string {
	for i := range s.lines {
		for role, c := range s.columns {
			if c == nil || !strings.ContainsAny(c.cells.at(i), ".,") {
				continue
			}
			unit := 1.0
			if role >= int(inputRole) {
				unit = 0
			}
			_, point := parseQuantity(c.cells.at(i), ".", unit)
			_, comma := parseQuantity(c.cells.at(i), ",", unit)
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
	i := c.cells.index(func(cell string) bool {
		_, isNumber := parseNumber(cell, ".")
		return isNumber && strings.ContainsAny(cell, ".,")
	})
	if i < 0 {
		return ".", nil
	}
	mark := ","
	if strings.Contains(c.cells.at(i), ".") {
		mark = "."
	}
	// Seconds that all have three digits after one mark were written to the millisecond.
	uniform := unit == 1 && c.cells.index(func(cell string) bool { return !strings.Contains(cell, mark) }) < 0
	if mark == "." && s.pointIsDecimal || uniform && !s.pointIsDecimal {
		return mark, nil
	}
	return "", lineError(s.lines[i], "%s %q could have a decimal mark or a thousands separator: give --decimal-mark . or --decimal-mark ,", c.name, c.cells.at(i))
}

// quantities reads a column as seconds, or as whole counts if unit is zero.
func (s *sheet) quantities(c *column, unit float64) ([]float64, error) {
	mark, err := s.markFor(c, unit)
	if err != nil {
		return nil, err
	}
	values := make([]float64, c.cells.count)
	for i, cell := range c.cells.all() {
		value, ok := parseQuantity(cell, mark, unit)
		switch {
		case !ok && unit == 0:
			return nil, lineError(s.lines[i], "%s %q is not a whole number: correct it, or remove the row", c.name, cell)
		case !ok || math.IsInf(value, 0):
			return nil, lineError(s.lines[i], "%s %q is not a number such as 12%s5: correct it, or remove the row", c.name, cell, mark)
		case value < 0:
			return nil, lineError(s.lines[i], "%s %q is negative: correct it, or remove the row", c.name, cell)
		}
		values[i] = value
	}
	return values, nil
}
