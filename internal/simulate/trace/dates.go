package trace

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

var datePattern = regexp.MustCompile(`^\d{1,4}([-/])\w{1,3}[-/]\d{1,4}|^\d{1,2}\.\d{1,2}\.\d{4}|^\d{4}\.\d\d\.\d\d|[A-Za-z]{3}.*\d{4}`)

func looksLikeDate(cell string) bool { return datePattern.MatchString(cell) }

// dateLayouts lists the forms of a moment. Parsing accepts fractions of a second in each.
func dateLayouts(order string) []string {
	days := []string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2006/1/2T", "2006.01.02 ", "2.1.2006 ", "2 Jan 2006 ", "2-Jan-2006 ", "02/Jan/2006:", "Jan 2, 2006 "}
	if order == "dmy" {
		days = append(days, "2/1/2006 ", "2/1/2006, ", "2-1-2006 ")
	} else {
		days = append(days, "1/2/2006 ", "1/2/2006, ", "1-2-2006 ")
	}
	var layouts []string
	for _, day := range days {
		for _, clock := range []string{"15:04:05", "3:04:05 PM", "15:04", "3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"} {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	return layouts
}

// dates returns seconds from the first row. A time with no zone counts as UTC, so that a replay does
// not depend on the machine.
func (s *sheet) dates(c *column, order string) ([]float64, error) {
	if order != "" {
		values, _, err := s.datesIn(c, order)
		return values, err
	}
	dayFirst, dayRows, dayErr := s.datesIn(c, "dmy")
	if dayErr == nil && !strings.ContainsAny(c.cells.at(0)[:3], "/-") {
		return dayFirst, nil
	}
	monthFirst, monthRows, monthErr := s.datesIn(c, "mdy")
	switch {
	case dayRows > monthRows:
		return dayFirst, dayErr
	case monthRows > dayRows || monthErr != nil:
		return monthFirst, monthErr
	}
	for i := range dayFirst {
		if dayFirst[i] != monthFirst[i] {
			return nil, lineError(s.lines[i], "%s %q could have the day or the month first: give --date-order dmy or mdy", c.name, c.cells.at(i))
		}
	}
	return dayFirst, nil
}

// datesIn also returns how many rows it could read.
func (s *sheet) datesIn(c *column, order string) (values []float64, rows int, err error) {
	layouts := dateLayouts(order)
	values = make([]float64, 0, c.cells.count)
	var first time.Time
	var firstZoned bool
	for i, cell := range c.cells.all() {
		var moment time.Time
		found := slices.IndexFunc(layouts, func(layout string) bool {
			moment, err = time.Parse(layout, cell)
			return err == nil
		})
		if found < 0 {
			return nil, i, lineError(s.lines[i], "%s %q is not a date and time such as 2024-01-31 14:05:09: correct it, or remove the row", c.name, cell)
		}
		// The next row most likely has the same form.
		layouts[0], layouts[found] = layouts[found], layouts[0]
		zoned := strings.ContainsAny(layouts[0], "ZUG")
		if i == 0 {
			first, firstZoned = moment, zoned
		}
		if zoned != firstZoned {
			return nil, i, lineError(s.lines[i], "only one of %s %q and %q on line %d has a time zone: give one to all rows or to none",
				c.name, cell, c.cells.at(0), s.lines[0])
		}
		values = append(values, moment.Sub(first).Seconds())
	}
	return values, len(values), nil
}
