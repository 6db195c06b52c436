package redis

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"
)

// taskMessage is the part of a kombu message that matters here.
type taskMessage struct {
	Headers struct {
		ETA string `json:"eta"`
	} `json:"headers"`
}

// due is in Unix milliseconds, and zero for a task with no readable ETA.
func (m *taskMessage) due() int64 {
	eta, err := time.Parse(time.RFC3339Nano, m.Headers.ETA)
	if err != nil {
		return 0
	}
	return eta.UnixMilli()
}

func listedTaskDue(text string) int64 {
	var message taskMessage
	if json.Unmarshal([]byte(text), &message) != nil {
		return 0
	}
	return message.due()
}

// delivery is a value of the unacked hash.
type delivery struct {
	exchange, routingKey string
	due                  int64
}

func parseDelivery(text string) (delivery, bool) {
	var (
		message taskMessage
		parsed  delivery
	)
	err := json.Unmarshal([]byte(text), &[]any{&message, &parsed.exchange, &parsed.routingKey})
	parsed.due = message.due()
	// Decoding goes on past a value of the wrong type, and a task's queue does not depend on its payload.
	readable := err == nil || isType[*json.UnmarshalTypeError](err)
	return parsed, readable && parsed.routingKey+parsed.exchange != "" && len(parsed.routingKey)+len(parsed.exchange) <= 2*maxNameBytes
}

// route returns the queues that an exchange's bindings give for a routing key. A binding is a routing
// key, a pattern for topic exchanges, and a queue.
func route(bindings []string, separator, routingKey string) []string {
	var queues []string
	for _, binding := range bindings {
		parts := strings.SplitN(binding, separator, 3)
		if len(parts) != 3 || len(binding) > 3*maxNameBytes {
			continue
		}
		matches := parts[0] == routingKey
		if !matches && parts[1] != "" {
			matches, _ = regexp.MatchString(parts[1], routingKey)
		}
		if matches {
			queues = append(queues, parts[2])
		}
	}
	if len(queues) == 0 {
		return []string{routingKey}
	}
	return queues
}

// heartbeat is the body of a worker-online, worker-heartbeat or worker-offline event.
type heartbeat struct {
	Name string `json:"hostname"`
	Type string `json:"type"`
	// Active counts the tasks running now, and Accepted all that ever started.
	Active   int32   `json:"active"`
	Accepted int64   `json:"processed"`
	Seconds  float64 `json:"freq"`
}

func parseHeartbeat(text string) (heartbeat, bool) {
	var (
		envelope struct {
			Body []byte `json:"body"`
		}
		beat heartbeat
	)
	ok := len(text) <= lightBytes && json.Unmarshal([]byte(text), &envelope) == nil && json.Unmarshal(envelope.Body, &beat) == nil
	return beat, ok && beat.Name != "" && len(beat.Name) <= maxNameBytes && beat.Active >= 0 && beat.Accepted >= 0
}

// host is what follows the @ in the worker's name. In a pod it is the pod's name, perhaps with a domain.
func (b heartbeat) host() string { return b.Name[strings.LastIndexByte(b.Name, '@')+1:] }

// runsOn allows for dots in the pod's own name.
func (b heartbeat) runsOn(pod string) bool {
	domain, ok := strings.CutPrefix(b.host(), pod)
	return ok && (domain == "" || domain[0] == '.')
}

func firstLabel(host string) string {
	label, _, _ := strings.Cut(host, ".")
	return label
}
