package inspect

import (
	"math"
	"strconv"
	"time"
)

// Duration prints a duration to about three digits.
func Duration(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	default:
		return max(d, 0).Round(time.Millisecond).String()
	}
}

func number(value float64) string { return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) }
