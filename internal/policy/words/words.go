// Package words prints quantities for the reasons of a decision.
package words

import (
	"math"
	"strconv"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// Count prints a quantity of work, which is usually whole.
func Count(value float64) string { return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) }

// Duration prints a duration to about three digits.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	default:
		return d.Round(100 * time.Microsecond).String()
	}
}

// P99 claims no more than the buckets show.
func P99(reading signal.Latency) string {
	switch {
	case reading.AtMost == signal.Unbounded:
		return "above " + Duration(reading.Above)
	case reading.Above == 0 && reading.AtMost > 0:
		return "at most " + Duration(reading.AtMost)
	default:
		return Duration(reading.P99)
	}
}

// Queue prints the work that a reading shows, as in "16 waiting + 3 running".
func Queue(q signal.Queue) string {
	text := Count(q.Waiting) + " waiting"
	if q.SeesRunning || q.Running > 0 {
		text += " + " + Count(q.Running) + " running"
	}
	if q.Partial {
		text = "at least " + text
	}
	return text
}
