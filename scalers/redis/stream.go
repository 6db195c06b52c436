package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const untracedConsumer = "a consumer with pending entries is not named after a pod of this workload: " +
	"name consumers after their pod, and claim the entries of dead ones"

// streams reads one consumer group of each stream.
type streams struct {
	server        *server
	prefix, group string
	wantsLoad     bool
	streams       []stream
}

type stream struct {
	name, key string
	sighting  sighting
	streamMemory
}

type streamMemory struct {
	acknowledged counter
	progress     progress
	backlog      backlog
	delivered    streamID
	hadGroup     bool
}

// groupInfo is a group's part of XINFO GROUPS. lag and entriesRead are -1 where Redis gives none.
type groupInfo struct {
	found                     bool
	pending, lag, entriesRead int64
	delivered                 streamID
}

func newStreams(s *server, config *trigger.Config) *streams {
	settings := &config.Redis
	l := &streams{server: s, prefix: settings.KeyPrefix, group: settings.Group, wantsLoad: config.ProtectBusyPods}
	for _, name := range settings.Queues {
		l.streams = append(l.streams, stream{name: name, key: l.prefix + name})
	}
	return l
}

func (l *streams) forget() {
	for i := range l.streams {
		l.streams[i].streamMemory = streamMemory{}
	}
}

func (l *streams) read(ctx context.Context, request source.Request, out *reading) error {
	var r round
	for i := range l.streams {
		r.askAt(2, "XINFO", "GROUPS", l.streams[i].key)
		r.ask("XLEN", l.streams[i].key)
	}
	if err := l.server.run(ctx, &r); err != nil {
		return err
	}
	out.load.traced = l.wantsLoad
	return forEach(l.streams, func(i int, s *stream) error {
		groups := r.commands[2*i]
		exists := !strings.Contains(replyText(groups.Err()), "no such key")
		group, length := groupInfo{lag: -1, entriesRead: -1}, 0
		if exists {
			group, length = findGroup(&r, groups, l.group), r.count(r.commands[2*i+1])
		}
		if r.err != nil {
			return r.err
		}
		out.warn(s.sighting.warning(ctx, l.server, s.name, exists, search{prefix: l.prefix, keyType: "stream"}))
		if exists && !group.found {
			out.warn(fmt.Sprintf("stream %.80q has no group %.80q, so all its entries count as waiting: "+
				"check redisGroup, or create the group", s.name, l.group))
		}
		waiting, err := l.readWaiting(ctx, request, s, group, length, out)
		if err != nil {
			return err
		}
		return l.readRunning(ctx, s, group, waiting, out)
	})
}

func forEach[T any](items []T, visit func(int, *T) error) error {
	for i := range items {
		if err := visit(i, &items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *streams) readWaiting(ctx context.Context, request source.Request, s *stream, group groupInfo, length int, out *reading) (int, error) {
	// Trimming can leave lag above the length. Without entries-read, lag is null or a guess.
	waiting, counted := int(min(group.lag, int64(length))), group.lag == 0 || group.lag > 0 && group.entriesRead >= 0
	if length == 0 || group.delivered == (streamID{}) {
		waiting, counted = length, true
	}
	if !counted || waiting > 0 {
		s.backlog.dropThrough(group.delivered, length)
		complete, err := s.backlog.extend(ctx, l.server, s.key, !counted)
		if !counted {
			if err != nil {
				return 0, err
			}
			if waiting = min(len(s.backlog.ids), length); !complete {
				out.Status = signal.Incomplete("Redis gives no lag for stream %.80q, and not all of its entries have been counted (at most %d are)",
					s.name, maxEntries)
			}
		}
		if len(s.backlog.ids) > 0 {
			out.OldestAge = max(out.OldestAge, ageSince(request.Now, s.backlog.ids[0].unixMillis()))
		}
	}
	out.Waiting += float64(waiting)
	return waiting, nil
}

func (l *streams) readRunning(ctx context.Context, s *stream, group groupInfo, waiting int, out *reading) error {
	var (
		r                round
		entries, summary *goredis.Cmd
	)
	if group.pending > 0 && group.pending <= maxEntries && group.entriesRead < 0 {
		r.payload += int(group.pending) * 3 * idBytes
		entries = r.ask("XPENDING", s.key, l.group, "-", "+", group.pending)
	}
	if group.pending > 0 && l.wantsLoad {
		r.payload += int(min(group.pending, maxEntries)) * idBytes
		summary = r.ask("XPENDING", s.key, l.group)
	}
	if err := l.server.run(ctx, &r); err != nil {
		return err
	}

	total := waiting + int(group.pending)
	switch {
	case !group.found:
		// Entries that a new group skips were never run.
		s.acknowledged, s.progress = counter{}, progress{}
	case group.entriesRead >= 0:
		// A group that has delivered nothing has no entries-read, and starts from zero.
		s.acknowledged.started = s.acknowledged.started || s.hadGroup && s.delivered == streamID{}
		out.Completed += float64(s.acknowledged.rise(group.entriesRead - group.pending))
		s.progress.advanceBlind(total)
	case group.pending > maxEntries:
		s.acknowledged = counter{}
		out.Completed += float64(s.progress.advanceBlind(total))
	default:
		s.acknowledged = counter{}
		out.Completed += float64(s.progress.advance(fingerprints(firstOfEach(r.array(entries))), total))
	}
	out.Running += float64(group.pending)
	out.Progressed = out.Progressed || s.hadGroup && s.delivered.before(group.delivered)
	s.delivered, s.hadGroup = group.delivered, group.found

	if summary != nil {
		traceConsumers(r.array(summary), &out.load)
	}
	if r.err != nil && l.wantsLoad {
		out.load.gap = "Redis " + describe(r.err, l.server.endpoint)
	}
	return nil
}

// traceConsumers reads XPENDING's summary: count, first id, last id, and pairs of consumer and count.
func traceConsumers(summary []any, load *podLoad) {
	if len(summary) != 4 {
		load.gap = "Redis did not list the group's consumers"
		return
	}
	consumers, _ := summary[3].([]any)
	for _, item := range consumers {
		if pair, _ := item.([]any); len(pair) == 2 {
			name, _ := pair[0].(string)
			count, _ := pair[1].(string)
			load.add(name, int(number(count)), untracedConsumer)
		}
	}
}

func firstOfEach(rows []any) []string {
	firsts := make([]string, 0, len(rows))
	for _, row := range rows {
		if columns, _ := row.([]any); len(columns) > 0 {
			first, _ := columns[0].(string)
			firsts = append(firsts, first)
		}
	}
	return firsts
}

// findGroup decodes XINFO GROUPS itself, to tell a null or missing lag from zero.
func findGroup(r *round, command *goredis.Cmd, name string) groupInfo {
	for _, item := range r.array(command) {
		pairs, ok := item.([]any)
		if !ok || len(pairs) < 2 {
			r.fail(command, errGarbled)
		}
		group := groupInfo{pending: -1, lag: -1, entriesRead: -1}
		hasID := false
		for i := 0; i+1 < len(pairs); i += 2 {
			field, _ := pairs[i].(string)
			text, _ := pairs[i+1].(string)
			value, isNumber := pairs[i+1].(int64)
			switch {
			case field == "name":
				group.found = text == name
			case field == "last-delivered-id":
				group.delivered, hasID = parseStreamID(text)
			case field == "pending" && isNumber:
				group.pending = value
			case field == "lag" && isNumber:
				group.lag = value
			case field == "entries-read" && isNumber:
				group.entriesRead = value
			}
		}
		if group.found {
			if group.pending < 0 || !hasID {
				r.fail(command, errGarbled)
			}
			return group
		}
	}
	return groupInfo{lag: -1, entriesRead: -1}
}

type streamID struct{ millis, sequence uint64 }

func parseStreamID(text string) (streamID, bool) {
	first, second, found := strings.Cut(text, "-")
	if !found {
		second = "0"
	}
	millis, millisErr := strconv.ParseUint(first, 10, 64)
	sequence, sequenceErr := strconv.ParseUint(second, 10, 64)
	return streamID{millis, sequence}, millisErr == nil && sequenceErr == nil
}

func (id streamID) before(other streamID) bool {
	return id.millis < other.millis || id.millis == other.millis && id.sequence < other.sequence
}

func (id streamID) unixMillis() int64 { return int64(min(id.millis, 1<<62)) }

// next is the start of a range that excludes id. Redis has a syntax for that only since 6.2.
func (id streamID) next() string {
	if id.sequence++; id.sequence == 0 {
		id.millis++
	}
	return strconv.FormatUint(id.millis, 10) + "-" + strconv.FormatUint(id.sequence, 10)
}
