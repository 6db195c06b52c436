package trace

import (
	"cmp"
	"math"
	"regexp"
	"slices"
)

const (
	secondsPerDay = 24 * 60 * 60
	// Unix times in seconds lie between these from the year 2001 on, so their size gives their unit away.
	leastUnixSeconds, mostUnixSeconds = 1e9, 1e11
	// A spreadsheet counts days, and these are its years 2000 and 2050.
	leastSpreadsheetDay, mostSpreadsheetDay = 36526, 55000
)

// roundedBySpreadsheet matches a long number as a spreadsheet shows and saves it, such as 1.70001E+12.
var roundedBySpreadsheet = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+\d\d$`)

// form is how a column writes its moments. Those from unixTime on say which day it is.
type form int

const (
	offset form = iota
	timeOfDay
	unixTime
	localDate
	zonedDate
)

// moments is a column of points in time. Each is origin plus seconds, which keeps the fractions exact.
type moments struct {
	form    form
	origin  float64
	seconds []float64
}

// moments reads a column of times in any form. date is the column that may hold their dates, or nil.
func (s *sheet) moments(c, date *column, dateOrder string) (moments, error) {
	first := c.cells.at(0)
	hasUnit := s.options.ArrivalUnit != "" || c.unit != 0
	if looksLikeDate(first) || !hasUnit && compactDate.MatchString(first) {
		return s.dates(c, nil, dateOrder)
	}
	if date == nil || date.index == c.index {
		return s.undated(c)
	}
	if isClock(first) || s.options.DateColumn != "" {
		return s.withDate(c, date, dateOrder)
	}
	found, err := s.undated(c)
	if found.form != unixTime {
		s.assume("--date-column", "%s runs on from day to day, so %s is not needed", c.name, date.name)
	}
	return found, err
}

func (s *sheet) undated(c *column) (moments, error) {
	hasOnlyClocks := c.cells.index(func(cell string) bool { return !isClock(cell) }) < 0
	if !hasOnlyClocks {
		return s.numbers(c)
	}
	if twoFields.MatchString(c.cells.at(0)) && s.options.TimeOfDay == "" {
		return moments{}, s.cellError(c, 0, "could be hours and minutes, or minutes and seconds: "+
			"give --time-of-day in-order for the first, or write the hours too")
	}
	seconds, err := s.clocks(c)
	return moments{form: timeOfDay, seconds: seconds}, err
}

// withDate reads times within a day, beside a column of dates or of day numbers.
func (s *sheet) withDate(c, date *column, dateOrder string) (moments, error) {
	firstDate := date.cells.at(0)
	isDated := looksLikeDate(firstDate) || compactDate.MatchString(firstDate)
	isOneDay := date.cells.index(func(cell string) bool { return cell != firstDate }) < 0
	if !isDated && isOneDay {
		return s.undated(c)
	}
	if s.options.DateColumn == "" {
		s.assume("--date-column", "%s holds the date of %s", date.name, c.name)
	}
	if isDated {
		return s.dates(c, date, dateOrder)
	}
	if s.hasMonths {
		return moments{}, s.cellError(date, 0, "is only part of a date: put the year, month and day in one column")
	}
	days, err := s.quantities(date, wholeCount)
	if err != nil {
		return moments{}, err
	}
	seconds, err := s.withinDay(c)
	for row := range seconds {
		seconds[row] += days[row] * secondsPerDay
	}
	return moments{form: localDate, seconds: seconds}, err
}

// withinDay reads times of day, or numbers that count from midnight.
func (s *sheet) withinDay(c *column) ([]float64, error) {
	if isClock(c.cells.at(0)) {
		return s.clocks(c)
	}
	found, err := s.numbers(c)
	if err != nil {
		return nil, err
	}
	late := slices.IndexFunc(found.seconds, func(seconds float64) bool { return found.origin+seconds > secondsPerDay })
	if late >= 0 {
		return nil, s.cellError(c, late, "is more than a day: give --arrival-unit, or leave out --date-column")
	}
	return found.seconds, nil
}

// numbers reads offsets and Unix times.
func (s *sheet) numbers(c *column) (moments, error) {
	unit := cmp.Or(unitNamed(s.options.ArrivalUnit), c.unit)
	values, err := s.quantities(c, cmp.Or(unit, 1))
	if err != nil {
		return moments{}, err
	}
	found := moments{seconds: values}
	if unit == 0 && c.cells.index(isNumber) >= 0 {
		found, err = s.inLikelyUnit(c, values)
		if err != nil {
			return moments{}, err
		}
	}
	if found.origin+slices.Min(found.seconds) < leastUnixSeconds {
		return found, nil
	}
	found.form = unixTime
	if c.cells.index(func(cell string) bool { return !roundedBySpreadsheet.MatchString(cell) }) < 0 {
		return moments{}, s.cellError(c, 0, "has lost its last digits, as in a spreadsheet: export the column in full")
	}
	return found, nil
}

// inLikelyUnit turns numbers whose unit nothing names into seconds.
func (s *sheet) inLikelyUnit(c *column, values []float64) (moments, error) {
	first, last := slices.Min(values), slices.Max(values)
	hasFractions := slices.ContainsFunc(values, func(value float64) bool { return value != math.Trunc(value) })
	switch {
	case first >= leastUnixSeconds:
		unit, name := unixUnit(first)
		s.assume("--arrival-unit", "%s is a Unix time in %s", c.name, name)
		for row := range values {
			values[row] = (values[row] - first) * unit
		}
		return moments{origin: first * unit, seconds: values}, nil
	case s.hasMooncakeNames && !hasFractions:
		s.assume("--arrival-unit", "%s is in milliseconds, as in Mooncake's traces", c.name)
		for row := range values {
			values[row] *= unitNamed("ms")
		}
	case first > leastSpreadsheetDay && last < mostSpreadsheetDay && last-first < float64(maxDays):
		return moments{}, s.cellError(c, 0,
			"could be a spreadsheet's date or seconds: give --arrival-unit d or --arrival-unit s")
	default:
		s.assume("--arrival-unit", "%s is in seconds", c.name)
	}
	return moments{seconds: values}, nil
}

func unixUnit(time float64) (seconds float64, name string) {
	for _, name = range []string{"seconds", "milliseconds", "microseconds", "nanoseconds"} {
		if time*unitNamed(name) < mostUnixSeconds {
			break
		}
	}
	return unitNamed(name), name
}
