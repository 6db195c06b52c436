package trace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// logJitter is how many seconds a row may be out of order, as in a log that is written when requests end.
const logJitter = 3600

var (
	// clockPattern's groups are the hours, minutes, seconds, half of the day and zone.
	clockPattern = regexp.MustCompile(
		`^([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d(?:[.,]\d+)?))?\pZ?(?i:([AP])M)?( ?(?:Z|UTC|GMT|[+-][\d:]+))?$`)
	twoFields = regexp.MustCompile(`^\d+:\d+$`)
)

// isClock is true of a time of day, such as 14:05:09 or 2:05 PM.
func isClock(cell string) bool { return clockPattern.MatchString(cell) }

// clocks returns the seconds since midnight.
func (s *sheet) clocks(c *column) ([]float64, error) {
	values := make([]float64, c.cells.count())
	var firstZone string
	for row, cell := range c.cells.all() {
		fields := clockPattern.FindStringSubmatch(cell)
		if fields == nil {
			return nil, s.cellError(c, row, "is not a time of day such as 14:05:09: correct it, or remove the row")
		}
		// The pattern lets only digits through, and absent seconds give zero.
		hours, _ := strconv.Atoi(fields[1])
		minutes, _ := strconv.Atoi(fields[2])
		seconds, _ := strconv.ParseFloat(strings.Replace(fields[3], ",", ".", 1), 64)
		half, zone := strings.ToUpper(fields[4]), fields[5]
		switch {
		case half == "A" && hours == 12:
			hours = 0
		case half == "P" && hours < 12:
			hours += 12
		}
		if row == 0 {
			firstZone = zone
		}
		if zone != firstZone {
			return nil, s.cellError(c, row, "is in another time zone than line %d: add the dates", s.lines[0])
		}
		values[row] = float64(3600*hours+60*minutes) + seconds
	}
	return values, nil
}

// spreadOverDays moves each time of day to its own day, which only the order of the rows can tell.
// It reports whether there is more than one.
func (s *sheet) spreadOverDays(c *column, times []float64) (crossesMidnight bool) {
	if isNewestFirst(times) {
		slices.Reverse(times)
		defer slices.Reverse(times)
	}
	// A step back of over half a day is most likely midnight. A shorter one is more likely a row out of order.
	var midnights, disorders int
	for row := 1; row < len(times); row++ {
		switch back := times[row-1] - times[row]; {
		case back > secondsPerDay/2:
			midnights++
		case back > logJitter:
			disorders++
		}
	}
	const flags = "--time-of-day or --date-column"
	switch given := s.options.TimeOfDay; {
	case given == oneDay:
		return false
	case given == inOrder && midnights+disorders == 0:
		return false
	case given == inOrder:
		addDays(times)
	case midnights > 0 && disorders == 0:
		s.assume(flags, "%s has no date, and a new day starts where the clock goes back", c.name)
		addDays(times)
	case disorders > 0:
		s.assume(flags, "%s has no date, and its rows are of one day, out of order", c.name)
		return false
	default:
		s.assume(flags, "%s has no date, and all rows are of one day", c.name)
		return false
	}
	return true
}

func isNewestFirst(times []float64) bool {
	var rises, falls int
	for row := 1; row < len(times); row++ {
		switch {
		case times[row] > times[row-1]:
			rises++
		case times[row] < times[row-1]:
			falls++
		}
	}
	// One fall alone may be midnight.
	return falls > max(rises, 1)
}

// addDays takes the rows to be in order, give or take logJitter.
func addDays(times []float64) {
	previous, midnight := times[0], 0.0
	for row, time := range times {
		switch step := time - previous; {
		case step < -logJitter:
			midnight += secondsPerDay
		case step > secondsPerDay-logJitter:
			// Such as 23:59:58 after 00:00:01, which is a late row of the day before.
			midnight -= secondsPerDay
		}
		previous = time
		times[row] += midnight
	}
}
