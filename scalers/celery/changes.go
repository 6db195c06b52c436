package celery

import (
	"bytes"
	"encoding/json"
	"sort"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/source/jobs"
)

const (
	// A worker's changes are kept this long, and no more than this many, at about 100 bytes each.
	changeMemory = time.Minute
	maxChanges   = 1024
	// maxChangeTasks is above what a worker starts between two heartbeats.
	maxChangeTasks = 1 << 20
	// eventsOffAfter is how many heartbeats in a row must show tasks that no event has told of. One may
	// overtake its events.
	eventsOffAfter = 2
)

// TaskEvent is the body of an event that a worker sends with -E.
type TaskEvent struct {
	Worker string `json:"hostname"`
	Type   string `json:"type"`
	ID     string `json:"uuid"`
}

// ParseTasks reads the JSON body of one task event, or of the list that has the routing key task.multi.
func ParseTasks(body []byte) []TaskEvent {
	events := make([]TaskEvent, 1)
	var err error
	if bytes.HasPrefix(body, []byte("[")) {
		err = json.Unmarshal(body, &events)
	} else {
		err = json.Unmarshal(body, &events[0])
	}
	if err != nil {
		return nil
	}
	return events
}

// change is tasks that a worker started and ended between two times. For an event the times are equal.
type change struct {
	from, to       time.Time
	started, ended int
	// activeBefore is for a heartbeat, and task for an event.
	activeBefore int
	task         string
}

func (c *change) isEvent() bool { return c.task != "" }

// history is what a worker has lately done. It is kept only while a timer is open.
type history struct {
	// changes is only appended to and cut at the front, so a copy of the worker may read it without a lock.
	changes []change
	// sendsEvents means that heartbeats add nothing. unexplained counts those that disagree.
	sendsEvents bool
	unexplained int
	// toldOfRunningTask rules out the solo pool, which sends a task's start only together with its end. An
	// ignored task has no end event, so an idle heartbeat clears it.
	toldOfRunningTask bool
}

func (h *history) add(c change) {
	h.forgetBefore(c.to.Add(-changeMemory))
	h.changes = append(h.changes[max(len(h.changes)+1-maxChanges, 0):], c)
}

func (h *history) forgetBefore(moment time.Time) {
	h.changes = h.changes[h.firstAfter(moment):]
	if len(h.changes) == 0 {
		h.changes = nil
	}
}

// between returns the changes that were heard after one time and no later than another.
func (h *history) between(after, until time.Time) []change {
	return h.changes[h.firstAfter(after):h.firstAfter(until)]
}

func (h *history) hasEventSince(moment time.Time) bool {
	if len(h.changes) == 0 {
		return false
	}
	last := &h.changes[len(h.changes)-1]
	return last.isEvent() && !last.to.Before(moment)
}

func (h *history) firstAfter(moment time.Time) int {
	return sort.Search(len(h.changes), func(i int) bool { return h.changes[i].to.After(moment) })
}

// noteBeat must come before the worker takes the heartbeat in.
func (w *worker) noteBeat(beat Beat, now time.Time) {
	started := beat.Accepted - w.Accepted
	ended := started - int64(beat.Active-w.Active)
	hasRestarted := beat.Type == Online || min(started, ended) < 0 || max(started, ended) > maxChangeTasks
	if hasRestarted || started+ended == 0 {
		w.forgetBefore(now.Add(-changeMemory))
		return
	}
	w.unexplained++
	w.sendsEvents = w.sendsEvents && w.unexplained <= eventsOffAfter
	if !w.sendsEvents {
		w.add(change{from: w.heard, to: now, started: int(started), ended: int(ended), activeBefore: int(w.Active)})
	}
}

// RecordTasks takes in task events that have just arrived. Those of a worker without heartbeats are dropped.
func (r *Roster) RecordTasks(events []TaskEvent, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var midTask *worker
	for _, event := range events {
		w, c := r.named[event.Worker], change{from: now, to: now, task: jobs.NameOf(event.ID)}
		switch event.Type {
		case "task-started":
			c.started, midTask = 1, w
		case "task-succeeded", "task-failed", "task-retried":
			c.ended, midTask = 1, nil
		default:
			continue
		}
		if w != nil && c.isEvent() {
			w.sendsEvents, w.unexplained = true, 0
			w.add(c)
		}
	}
	if midTask != nil {
		midTask.toldOfRunningTask = true
	}
}

// IsTimed reports whether a timer is open. Only then are task events worth subscribing to.
func (r *Roster) IsTimed() bool { return r.timers.Load() > 0 }

func (r *Roster) keepHistory() (release func()) {
	r.timers.Add(1)
	return sync.OnceFunc(func() { r.timers.Add(-1) })
}
