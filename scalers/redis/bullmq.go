package redis

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// A delayed job's score is its due time in milliseconds times this, plus a sequence number.
	bullScoreScale = 4096
	untracedBull   = "an active job's worker is not named after a pod of this workload: set the worker's name option to its pod's name"
)

// bullMQ reads BullMQ 5 and 6.
type bullMQ struct {
	server    *server
	prefix    string
	wantsLoad bool
	queues    []bullQueue
}

type bullQueue struct {
	name, prefix string
	sighting     sighting
	bullMemory
}

type bullMemory struct {
	progress progress
	// metrics is the workers' own count, and left is the jobs ever added less those still there.
	metrics, left counter
	// newest is the score of the last job in the completed and the failed set.
	newest  [2]float64
	hasRead bool
}

// bullCommands is one queue's part of the first round.
type bullCommands struct {
	added, delayed, due, firstDue, prioritized, firstPrioritized         *goredis.Cmd
	paused, waiting, firstWaiting, active, pausedFlag, declared, metrics *goredis.Cmd
	finished, newest                                                     [2]*goredis.Cmd
}

func newBullMQ(s *server, config *trigger.Config) *bullMQ {
	prefix := strings.TrimSuffix(cmp.Or(settingsOf(config).KeyPrefix, "bull"), ":") + ":"
	l := &bullMQ{server: s, prefix: prefix, wantsLoad: config.ProtectBusyPods}
	for _, name := range settingsOf(config).Queues {
		l.queues = append(l.queues, bullQueue{name: name, prefix: prefix + name + ":"})
	}
	return l
}

func (l *bullMQ) forget() {
	for i := range l.queues {
		l.queues[i].bullMemory = bullMemory{}
	}
}

func (l *bullMQ) read(ctx context.Context, request source.Request, out *reading) error {
	var r round
	asked := make([]bullCommands, len(l.queues))
	for i := range l.queues {
		asked[i] = l.queues[i].ask(&r, request)
	}
	if err := l.server.run(ctx, &r); err != nil {
		return err
	}
	out.load.traced = l.wantsLoad
	return forEach(l.queues, func(i int, q *bullQueue) error { return l.readQueue(ctx, request, q, &r, &asked[i], out) })
}

func (q *bullQueue) ask(r *round, request source.Request) bullCommands {
	horizon := (request.Now.Add(request.StartupTime).UnixMilli()+1)*bullScoreScale - 1
	c := bullCommands{
		added:            r.ask("GET", q.prefix+"id"),
		delayed:          r.ask("ZCARD", q.prefix+"delayed"),
		due:              r.ask("ZCOUNT", q.prefix+"delayed", "-inf", horizon),
		firstDue:         r.ask("ZRANGE", q.prefix+"delayed", 0, 0, "WITHSCORES"),
		prioritized:      r.ask("ZCARD", q.prefix+"prioritized"),
		firstPrioritized: r.ask("ZRANGE", q.prefix+"prioritized", 0, 0),
		paused:           r.ask("LLEN", q.prefix+"paused"),
		waiting:          r.ask("LLEN", q.prefix+"wait"),
		firstWaiting:     r.ask("LINDEX", q.prefix+"wait", -1),
		active:           r.ask("LLEN", q.prefix+"active"),
		pausedFlag:       r.ask("HGET", q.prefix+"meta", "paused"),
		declared:         r.ask("EXISTS", q.prefix+"meta"),
		metrics:          r.ask("HGET", q.prefix+"metrics:completed", "count"),
	}
	for i, set := range []string{"completed", "failed"} {
		c.finished[i] = r.ask("ZCOUNT", q.prefix+set, fmt.Sprintf("(%.0f", q.newest[i]), "+inf")
		c.newest[i] = r.ask("ZRANGE", q.prefix+set, -1, -1, "WITHSCORES")
	}
	return c
}

func (l *bullMQ) readQueue(ctx context.Context, request source.Request, q *bullQueue, r *round, c *bullCommands, out *reading) error {
	ready, active := r.count(c.waiting)+r.count(c.paused)+r.count(c.prioritized), r.count(c.active)
	due, total := r.count(c.due), ready+active+r.count(c.delayed)
	paused, added, declared := r.text(c.pausedFlag) != "", r.text(c.added), r.count(c.declared) > 0
	firsts := append(r.texts(c.firstPrioritized), r.text(c.firstWaiting))
	// Before version 5 a marker could sit in wait. It is no job, and may outlast an upgrade.
	if ready > 0 && strings.HasPrefix(r.text(c.firstWaiting), "0:") {
		ready, total = ready-1, total-1
	}
	firstDue := int64(r.firstScore(c.firstDue) / bullScoreScale)
	if r.err != nil {
		return r.err
	}

	var details round
	running := details.askIDs("LRANGE", q.prefix+"active", active)
	var timestamps []*goredis.Cmd
	for _, id := range firsts {
		if id != "" && len(id) <= maxNameBytes {
			timestamps = append(timestamps, details.ask("HGET", q.prefix+id, "timestamp"))
		}
	}
	if err := l.server.run(ctx, &details); err != nil {
		return err
	}
	ids := details.texts(running)

	// Version 6 leaves a paused queue's jobs in wait, so only the flag tells. No worker can take them.
	if paused && ready+due > 0 {
		out.warn(fmt.Sprintf("queue %.80q is paused, so its waiting jobs are not demand: resume it", q.name))
	} else {
		out.Waiting += float64(ready + due)
		out.OldestAge = max(out.OldestAge, ageSince(request.Now, firstDue))
		for _, timestamp := range timestamps {
			out.OldestAge = max(out.OldestAge, ageSince(request.Now, number(details.text(timestamp))))
		}
	}
	// A dead worker's jobs stay active until a live one reclaims them, so they count.
	out.Running += float64(active)
	if active > maxEntries || details.err != nil {
		ids, q.progress.running = nil, nil
	}
	out.Completed += float64(max(q.progress.advance(fingerprints(ids), total), q.finished(r, c)))
	// Jobs that are removed on completion and end between two reads leave only a used id. So does a
	// job dropped as a duplicate, which must not wake a workload that has no pods.
	noPods := request.Fleet.State == signal.Known && request.Fleet.Ready+request.Fleet.Terminating == 0
	out.Progressed = q.left.rise(number(added)-int64(total)) > 0 && !noPods || out.Progressed

	exists := total > 0 || added != "" || declared
	out.warn(q.sighting.warning(ctx, l.server, q.name, exists, search{prefix: l.prefix, separator: ":"}))
	if l.wantsLoad {
		l.trace(ctx, q, ids, active, &out.load)
	}
	return nil
}

// finished counts what BullMQ itself recorded since the previous read. Either record may be turned off.
func (q *bullQueue) finished(r *round, c *bullCommands) int {
	var kept [2]int
	for i := range kept {
		kept[i] = r.count(c.finished[i])
		q.newest[i] = max(q.newest[i], r.firstScore(c.newest[i]))
	}
	counted := q.metrics.rise(number(r.text(c.metrics)))
	if !q.hasRead {
		q.hasRead = true
		return 0
	}
	return max(kept[0], counted) + kept[1]
}

func (l *bullMQ) trace(ctx context.Context, q *bullQueue, ids []string, active int, load *podLoad) {
	var r round
	for _, id := range ids {
		r.ask("EXISTS", q.prefix+id+":lock")
		r.ask("HGET", q.prefix+id, "pb")
	}
	err := l.server.run(ctx, &r)
	for i := 0; err == nil && i < len(ids); i++ {
		// A job without a lock has lost its worker.
		if r.count(r.commands[2*i]) > 0 {
			load.add(r.text(r.commands[2*i+1]), 1, untracedBull)
		}
		err = r.err
	}
	if err != nil {
		load.gap = "Redis " + describe(err, l.server.endpoint)
	} else if ids == nil && active > 0 {
		load.gap = "the active jobs could not all be listed"
	}
}
