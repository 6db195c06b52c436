//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

// untilReleased is the length of a job that runs until the test lets it end.
const untilReleased time.Duration = 0

// job is the name of a job in the workers' own record, which app/desk.py keeps.
type job string

// attempt is one start of a job. End is zero while it runs, and stays so if it is killed.
type attempt struct {
	Pod        string
	Start, End time.Time
}

func callDesk(t *testing.T, path string, arguments map[string]any) []byte {
	t.Helper()
	body, err := json.Marshal(arguments)
	must(t, err)
	// The test's own context has ended by the time that it cleans up.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply, err := client.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name("desk:8000").
		SubResource("proxy").Suffix(path).Body(body).DoRaw(ctx)
	must(t, err)
	return reply
}

func (j job) send(t *testing.T, broker string, length time.Duration) {
	t.Helper()
	callDesk(t, "send", map[string]any{"broker": broker, "job": j, "seconds": length.Seconds()})
}

func (j job) release(t *testing.T) {
	t.Helper()
	callDesk(t, "release", map[string]any{"job": j})
}

func (j job) attempts(t *testing.T) (all []attempt) {
	t.Helper()
	must(t, json.Unmarshal(callDesk(t, "attempts", map[string]any{"job": j}), &all))
	return all
}

func (j job) awaitStart(t *testing.T) (first attempt) {
	t.Helper()
	eventually(t, func() error {
		attempts := j.attempts(t)
		if len(attempts) == 0 {
			return fmt.Errorf("job %s has not started", j)
		}
		first = attempts[0]
		return nil
	})
	return first
}

// awaitEnd ends the test unless the job runs to its end at the first attempt.
func (j job) awaitEnd(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		attempts := j.attempts(t)
		if len(attempts) > 1 {
			t.Fatalf("job %s started more than once: %+v", j, attempts)
		}
		if len(attempts) == 0 || attempts[0].End.IsZero() {
			return fmt.Errorf("job %s was lost or killed: its attempts are %+v", j, attempts)
		}
		return nil
	})
}
