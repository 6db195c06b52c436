package trace

import (
	"fmt"
	"strings"
	"unicode"
)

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
	isPunctuation := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.FieldsFunc(spaced.String(), isPunctuation)
}

// splitUnit returns the folded name without its unit, and the seconds in that unit or zero.
func splitUnit(name string) (stem string, unit float64) {
	parts := words(name)
	last := len(parts) - 1
	if last > 0 && unitNamed(parts[last]) != 0 {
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
	case "h", "hr", "hrs", "hours":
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
