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

// Rate prints an estimated rate to about two digits, and whole from 10.
func Rate(value float64) string {
	if value >= 10 || value <= 0 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', min(1-int(math.Floor(math.Log10(value))), 4), 64)
}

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

// Percentile names one, as in "p99" or "p99.9".
func Percentile(percentile float64) string { return "p" + Count(percentile) }

// Percent prints a share, rounded down so that a miss never reads as the goal.
func Percent(share float64) string { return Count(math.Floor(share*1e4+1e-6)/100) + "%" }

// Latency prints a reading, as in "p99 1.5s".
func Latency(reading signal.Latency, percentile float64) string {
	return Percentile(percentile) + " " + LatencyValue(reading)
}

// LatencyValue claims no more than the reading's basis and buckets show.
func LatencyValue(reading signal.Latency) string {
	switch {
	case reading.Basis == signal.FromCounts:
		return "estimated at " + Duration(reading.Value)
	case reading.Basis == signal.FromJobBounds:
		return "at most " + Duration(reading.AtMost)
	case reading.AtMost == signal.Unbounded:
		return "above " + Duration(reading.Above)
	case reading.Above == 0 && reading.AtMost > 0:
		return "at most " + Duration(reading.AtMost)
	default:
		return Duration(reading.Value)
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

// Counted prints a quantity with its noun, as in "1 replica" and "2.5 requests".
func Counted[N int | float64](quantity N, noun string) string {
	text := Count(float64(quantity))
	if text != "1" {
		noun += "s"
	}
	return text + " " + noun
}
