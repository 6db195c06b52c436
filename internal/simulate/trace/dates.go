package trace

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

var (
	datePattern = regexp.MustCompile(
		`^\d{1,4}[-/]\w{1,3}[-/]\d{1,4}|^\d{1,4}\.\d{1,2}\.(\d{4}|\d\d?\b)|[A-Za-z]{3}.*\d{4}|^\d{8}[T ]\d`)
	// compactDate matches 20240131, 202401311405 and 20240131140509. No Unix time of our day has such a length.
	compactDate = regexp.MustCompile(`^20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$`)
	// openDate matches a date whose order is open. Its groups are the two first numbers and the third.
	openDate = regexp.MustCompile(`^(\d\d?)[-/.](\d\d?)[-/.](\d+)`)
	// midnightSuffix is what some exports append to a column of dates.
	midnightSuffix = regexp.MustCompile(`[ T]0?0:00(:00(\.0+)?)?$`)
)

func looksLikeDate(cell string) bool { return datePattern.MatchString(cell) }

// timesInEvidentOrder settles whether the day or the month comes first, for all columns at once.
func (s *sheet) timesInEvidentOrder() (times, error) {
	dated := s.openDateColumns()
	if s.options.DateOrder != "" || len(dated) == 0 {
		return s.times(s.options.DateOrder)
	}
	c := dated[0]
	order := evidentOrder(dated)
	firstDate := openDate.FindString(c.cells.at(0))
	if order == "" && strings.Contains(firstDate, ".") {
		order = dayFirst
	}
	if order != "" {
		part := map[string]string{dayFirst: "day", monthFirst: "month"}[order]
		s.assume("--date-order", "%s %q has the %s first", c.name, firstDate, part)
		return s.times(order)
	}

	// The order need not be known if it changes nothing, as within one day.
	byDay, dayErr := s.times(dayFirst)
	byMonth, monthErr := s.times(monthFirst)
	if dayErr != nil && monthErr != nil {
		return times{}, dayErr
	}
	row := 0
	if dayErr == nil && monthErr == nil {
		row = byDay.firstDifference(byMonth)
	}
	if row >= 0 {
		return times{}, s.cellError(c, row, "could have the day or the month first: give --date-order dmy or mdy")
	}
	if len(openDate.FindStringSubmatch(firstDate)[3]) == 2 {
		s.assume("--date-order", "%s %q has the year last", c.name, firstDate)
	}
	return byDay, nil
}

// openDateColumns returns the columns in use whose dates could have the day or the month first.
func (s *sheet) openDateColumns() []*column {
	var dated []*column
	for _, role := range []role{arrivalRole, startRole, endRole} {
		c := s.columns[role]
		if c == nil {
			continue
		}
		dated = append(dated, c)
		if isClock(c.cells.at(0)) || s.options.DateColumn != "" {
			dated = append(dated, s.columns[dateRole:]...)
		}
	}
	return slices.DeleteFunc(dated, func(c *column) bool {
		return c == nil || !looksLikeDate(c.cells.at(0)) || !openDate.MatchString(c.cells.at(0))
	})
}

// evidentOrder goes by the first number that is too high for a month. It returns "" if there is none.
func evidentOrder(dated []*column) string {
	const months = 12
	for _, c := range dated {
		for _, cell := range c.cells.all() {
			numbers := openDate.FindStringSubmatch(cell)
			if numbers == nil {
				continue
			}
			first, _ := strconv.Atoi(numbers[1])
			second, _ := strconv.Atoi(numbers[2])
			switch {
			case first > months:
				return dayFirst
			case second > months:
				return monthFirst
			}
		}
	}
	return ""
}

// firstDifference returns a row, or -1.
func (t times) firstDifference(other times) int {
	for row := range t.arrivals {
		if t.arrivals[row] != other.arrivals[row] || t.durations != nil && t.durations[row] != other.durations[row] {
			return row
		}
	}
	return -1
}

// dates reads dates with their times. If date is not nil it has the dates, and c only the times.
func (s *sheet) dates(c, date *column, order string) (moments, error) {
	if date != nil && !isClock(c.cells.at(0)) {
		return s.datesPlusNumbers(c, date, order)
	}
	if date == nil {
		return s.parseDates(c, order, c.cells.at)
	}
	if _, err := s.midnights(date, order); err != nil {
		return moments{}, err
	}
	return s.parseDates(c, order, func(row int) string { return dayAt(date, row) + " " + c.cells.at(row) })
}

func (s *sheet) datesPlusNumbers(c, date *column, order string) (moments, error) {
	found, err := s.midnights(date, order)
	if err != nil {
		return moments{}, err
	}
	seconds, err := s.withinDay(c)
	for row := range seconds {
		found.seconds[row] += seconds[row]
	}
	return found, err
}

// midnights reads a column of dates with no times.
func (s *sheet) midnights(date *column, order string) (moments, error) {
	return s.parseDates(date, order, func(row int) string { return dayAt(date, row) + " 00:00" })
}

func dayAt(date *column, row int) string {
	return midnightSuffix.ReplaceAllString(date.cells.at(row), "")
}

// parseDates gets each row's date and time from text, and blames c for one that it cannot read.
func (s *sheet) parseDates(c *column, order string, text func(row int) string) (moments, error) {
	parser := dateParser{layouts: dateLayouts(order), zone: s.zone}
	found := moments{seconds: make([]float64, len(s.lines))}
	var first time.Time
	for row := range s.lines {
		moment, form, ok := parser.parse(text(row))
		if !ok {
			return moments{}, s.cellError(c, row, "is not a date and time such as 2024-01-31 14:05:09: correct it, "+
				"or name separate columns with --date-column and --arrival-column, or give a number's --arrival-unit")
		}
		if row == 0 {
			first, found.form = moment, form
		}
		if form != found.form {
			return moments{}, lineError(s.lines[row], "only one of %s %q and %q on line %d has a time zone: "+
				"give one to all rows or to none", c.name, c.cells.at(row), c.cells.at(0), s.lines[0])
		}
		found.seconds[row] = moment.Sub(first).Seconds()
	}
	found.origin = float64(first.Unix()) + float64(first.Nanosecond())/float64(time.Second)
	if found.form == localDate && s.options.TimeZone == "" {
		s.assume("--time-zone", "dates with no time zone are in UTC, where the clocks never change")
	}
	return found, nil
}

type dateParser struct {
	layouts []string
	// zone is for dates that have none.
	zone *time.Location
}

func (p *dateParser) parse(text string) (moment time.Time, written form, ok bool) {
	// This makes "pm" and the narrow space before it plain.
	text = strings.ToUpper(norm.NFKC.String(text))
	for i, layout := range p.layouts {
		written, zone := localDate, p.zone
		if strings.ContainsAny(layout, "ZUG") {
			written, zone = zonedDate, time.UTC
		}
		moment, err := time.ParseInLocation(layout, text, zone)
		if err == nil {
			// The next row most likely has the same layout.
			p.layouts[0], p.layouts[i] = p.layouts[i], p.layouts[0]
			return moment, written, true
		}
	}
	return time.Time{}, 0, false
}

// dateLayouts lists the forms of a moment. Parsing accepts fractions of a second in each.
func dateLayouts(order string) []string {
	days := []string{
		"2006-1-2T", "2006-1-2 ", "2006/1/2 ", "2006/1/2T", "2006.1.2 ", "20060102 ", "20060102T",
		"2 Jan 2006 ", "2 January 2006 ", "2-Jan-2006 ", "2-Jan-06 ", "02/Jan/2006:", "Mon, 2 Jan 2006 ",
		"Jan 2, 2006 ", "Jan 2, 2006, ", "Jan 2, 2006 @ ", "January 2, 2006 ",
	}
	open := map[string][]string{
		dayFirst: {"2/1/2006", "2/1/06"}, monthFirst: {"1/2/2006", "1/2/06"}, yearFirst: {"06/1/2"},
	}
	for _, day := range open[cmp.Or(order, dayFirst)] {
		for _, separator := range []string{"/", "-", "."} {
			written := strings.ReplaceAll(day, "/", separator)
			days = append(days, written+" ", written+", ")
		}
	}
	zones := []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"}
	var layouts []string
	for _, day := range days {
		for _, clock := range []string{"15:04:05", "3:04:05 PM", "15:04", "3:04 PM", "3:04:05PM", "3:04PM"} {
			for _, zone := range zones {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	return append(layouts, "20060102150405", "200601021504", "20060102T150405", "20060102T150405Z0700")
}
