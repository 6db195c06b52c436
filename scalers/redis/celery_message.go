package redis

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/scalers/celery"
)

// taskMessage is the part of a kombu message that matters here.
type taskMessage struct {
	Headers struct {
		ETA string `json:"eta"`
		ID  string `json:"id"`
	} `json:"headers"`
}

// dueMillis is zero for a task with no readable ETA.
func (m *taskMessage) dueMillis() int64 {
	eta, err := time.Parse(time.RFC3339Nano, m.Headers.ETA)
	if err != nil {
		return 0
	}
	return eta.UnixMilli()
}

// parseListed returns an empty message for an entry that is not Celery's.
func parseListed(text string) *taskMessage {
	var message taskMessage
	if json.Unmarshal([]byte(text), &message) != nil {
		return new(taskMessage)
	}
	return &message
}

// delivery is a value of the unacked hash.
type delivery struct {
	destination
	dueMillis int64
	name      string
}

type destination struct{ exchange, routingKey string }

func parseDelivery(text string) (delivery, bool) {
	var (
		message taskMessage
		parsed  delivery
	)
	err := json.Unmarshal([]byte(text), &[]any{&message, &parsed.exchange, &parsed.routingKey})
	parsed.dueMillis, parsed.name = message.dueMillis(), jobs.NameOf(message.Headers.ID)
	// Decoding goes on past a value of the wrong type, and a task's queue does not depend on its payload.
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	nameBytes := len(parsed.routingKey) + len(parsed.exchange)
	return parsed, (err == nil || wrongType) && nameBytes > 0 && nameBytes <= 2*maxNameBytes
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

func parseHeartbeat(message string) (beat celery.Beat, ok bool) {
	if len(message) > lightBytes {
		return beat, false
	}
	body, err := bodyOf(message)
	if err != nil {
		return beat, false
	}
	return celery.Parse(body)
}

func parseTaskEvents(message string) []celery.TaskEvent {
	body, err := bodyOf(message)
	if err != nil {
		return nil
	}
	return celery.ParseTasks(body)
}

// bodyOf cuts the base64 out of {"body": "...", ...}. Decoding the whole envelope as JSON would double
// the cost of a heartbeat, of which 10,000 workers send 5,000 a second.
func bodyOf(message string) ([]byte, error) {
	_, rest, _ := strings.Cut(message, `"body"`)
	_, rest, _ = strings.Cut(rest, `"`)
	encoded, _, _ := strings.Cut(rest, `"`)
	return base64.StdEncoding.DecodeString(strings.ReplaceAll(encoded, `\/`, "/"))
}
