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
	// lagInflated is set once there was lag with nothing to deliver. Redis can keep entries that were
	// trimmed or deleted before delivery in the lag for ever.
	lagInflated bool
}

// groupInfo is a group's part of XINFO GROUPS. lag and entriesRead are -1 where Redis gives none.
type groupInfo struct {
	streamExists, found       bool
	pending, lag, entriesRead int64
	delivered                 streamID
	// length is the stream's. It is left at zero for a group that has caught up.
	length int
}

func newStreams(s *server, config *trigger.Config) *streams {
	settings := settingsOf(config)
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
	groups, err := l.readGroups(ctx)
	if err != nil {
		return err
	}
	out.load.traced = l.wantsLoad
	return forEach(l.streams, func(i int, s *stream) error {
		group := groups[i]
		out.warn(s.sighting.warning(ctx, l.server, s.name, group.streamExists, search{prefix: l.prefix, keyType: "stream"}))
		if group.streamExists && !group.found {
			out.warn(fmt.Sprintf("stream %.80q has no group %.80q, so all its entries count as waiting: "+
				"check redisGroup, or create the group", s.name, l.group))
		}
		waiting, err := l.readWaiting(ctx, request, s, group, out)
		if err != nil {
			return err
		}
		return l.readRunning(ctx, s, group, waiting, out)
	})
}

// readGroups asks for a length only once the key has proved to be a stream: miniredis answers XLEN of
// another type twice, which would hand later replies to the wrong triggers.
func (l *streams) readGroups(ctx context.Context) ([]groupInfo, error) {
	var infos, lengths round
	for i := range l.streams {
		infos.askAt(2, "XINFO", "GROUPS", l.streams[i].key)
	}
	if err := l.server.run(ctx, &infos); err != nil {
		return nil, err
	}
	groups := make([]groupInfo, len(l.streams))
	var measured []*groupInfo
	for i, info := range infos.commands {
		group := &groups[i]
		if strings.Contains(replyText(info.Err()), "no such key") {
			*group = groupInfo{lag: -1, entriesRead: -1}
			continue
		}
		*group = findGroup(&infos, info, l.group)
		group.streamExists = true
		if caughtUp := group.lag == 0 && group.delivered != (streamID{}); !caughtUp {
			lengths.ask("XLEN", l.streams[i].key)
			measured = append(measured, group)
		}
	}
	if infos.err != nil {
		return nil, infos.err
	}
	if err := l.server.run(ctx, &lengths); err != nil {
		return nil, err
	}
	for i, group := range measured {
		group.length = lengths.count(lengths.commands[i])
	}
	return groups, lengths.err
}

func forEach[T any](items []T, visit func(int, *T) error) error {
	for i := range items {
		if err := visit(i, &items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *streams) readWaiting(ctx context.Context, request source.Request, s *stream, group groupInfo, out *reading) (int, error) {
	length := group.length
	s.lagInflated = s.lagInflated && group.lag != 0
	// Trimming can leave lag above the length. Without entries-read, lag is null or a guess.
	waiting, counted := int(min(group.lag, int64(length))), group.lag == 0 || group.lag > 0 && group.entriesRead >= 0 && !s.lagInflated
	if length == 0 || group.delivered == (streamID{}) {
		waiting, counted = length, true
	}
	if !counted || waiting > 0 {
		s.backlog.dropThrough(group.delivered, length)
		complete, err := s.backlog.extend(ctx, l.server, s.key, !counted)
		if counted && complete && len(s.backlog.ids) == 0 {
			waiting, s.lagInflated = 0, true
		}
		if !counted {
			if err != nil {
				return 0, err
			}
			if waiting = min(len(s.backlog.ids), length); !complete {
				out.Status = signal.Incomplete("Redis gives no usable lag for stream %.80q, and not all of its entries have been counted (at most %d are)",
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
