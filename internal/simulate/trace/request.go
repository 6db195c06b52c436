// Package trace reads request logs, as published and as people export them.
package trace

import (
	"fmt"
	"time"
)

// Limits on one trace.
const (
	maxRequests = 5_000_000
	// maxTraceBytes applies after decompression.
	maxTraceBytes = 1 << 30
	maxLineBytes  = 1 << 20
	// MaxSpan limits both the time that the arrivals cover and one request's duration.
	MaxSpan = 400 * 24 * time.Hour
)

// The seconds that a token is assumed to take on an idle server, for traces with no durations.
const (
	InputTokenSeconds  = 0.0001
	OutputTokenSeconds = 0.03
)

// Trace is what a file holds.
type Trace struct {
	// Requests are in order of arrival.
	Requests    []Request
	Assumptions []Assumption
}

// Assumption is something that the file left open, and that had to be guessed.
type Assumption struct {
	Text string `json:"text"`
	// Flag, if there is one, overrides the guess.
	Flag string `json:"flag"`
}

const durationFlags = "--duration-column or --end-column"

// IsOfDurations reports the guess at how long tokens take, which a model of an engine has no use for.
func (a Assumption) IsOfDurations() bool { return a.Flag == durationFlags }

func (a Assumption) String() string {
	if a.Flag == "" {
		return a.Text
	}
	return fmt.Sprintf("%s (%s)", a.Text, a.Flag)
}

// Request is one piece of work.
type Request struct {
	// Arrival is in seconds from the start of the trace, and Duration in seconds on an idle server.
	Arrival, Duration float64
	// The token counts are zero where the trace has none.
	InputTokens, OutputTokens float64
}

// FromTokens returns a request whose duration follows from its length.
func FromTokens(arrival, input, output float64) Request {
	return Request{arrival, input*InputTokenSeconds + output*OutputTokenSeconds, input, output}
}
