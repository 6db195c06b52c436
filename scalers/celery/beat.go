package celery

import (
	"time"

	// 10,000 workers send 5,000 heartbeats a second, and this reads one several times faster than encoding/json.
	"github.com/segmentio/encoding/json"
)

const (
	// A worker states its interval, which is believed within these bounds. The lower is Celery's default.
	defaultInterval, maxInterval = 2 * time.Second, 10 * time.Minute
	// maxNameBytes is above any pod's name.
	maxNameBytes = 300
)

// EventType tells the events that carry a heartbeat. The third is worker-heartbeat.
type EventType string

// A worker sends Online before it takes its first task, and Offline once it takes no more.
const (
	Online  EventType = "worker-online"
	Offline EventType = "worker-offline"
)

// Beat is the body of a worker's event.
type Beat struct {
	Name string    `json:"hostname"`
	Type EventType `json:"type"`
	// Active counts the tasks running now, and Accepted all that ever started.
	Active          int32   `json:"active"`
	Accepted        int64   `json:"processed"`
	IntervalSeconds float64 `json:"freq"`
}

// Parse reads the JSON body of an event.
func Parse(body []byte) (beat Beat, ok bool) {
	if json.Unmarshal(body, &beat) != nil {
		return beat, false
	}
	return beat, beat.Name != "" && len(beat.Name) <= maxNameBytes && beat.Active >= 0 && beat.Accepted >= 0
}

// Interval is the time between the worker's heartbeats.
func (b *Beat) Interval() time.Duration {
	seconds := min(max(b.IntervalSeconds, defaultInterval.Seconds()), maxInterval.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

// isOffline reports a worker that has said goodbye. It may still be finishing its tasks.
func (b *Beat) isOffline() bool { return b.Type == Offline }
