package redis

import (
	"context"
	"math"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// notGiven stands for a number that Redis gave as null, or left out.
const notGiven = -1

// groupInfo is a group's part of XINFO GROUPS.
type groupInfo struct {
	streamExists, found bool
	// lag and entriesRead may be notGiven.
	pending, lag, entriesRead int64
	delivered                 streamID
	// length is the stream's. It is left at zero for a group that has caught up.
	length int
}

func (g groupInfo) hasDelivered() bool { return g.delivered != streamID{} }

// addTo includes the group's position, which shows a loss even if a worker has made the group again.
func (g groupInfo) addTo(f *footprint) {
	f.addLasting(g.streamExists)
	f.addLasting(g.found)
	f.add(neverFalls, g.delivered.unixMillis())
	f.add(neverFalls, g.entriesRead)
}

// readGroups asks for a length only once the key has proved to be a stream: miniredis answers XLEN of
// another type twice, which would hand later replies to the wrong triggers.
func (l *streams) readGroups(ctx context.Context) ([]groupInfo, error) {
	infoRound, lengthRound := l.client.newRound(), l.client.newRound()
	infos := make([]*goredis.Cmd, len(l.streams))
	for i := range l.streams {
		// go-redis's XInfoGroups reads a null entries-read as zero, and so a lag that Redis 6 leaves out.
		infos[i] = infoRound.Do(ctx, "xinfo", "groups", l.streams[i].key)
		infos[i].SetFirstKeyPos(2)
	}
	if err := l.client.run(ctx, infoRound); err != nil {
		return nil, err
	}
	groups := make([]groupInfo, len(l.streams))
	lengths := make([]*goredis.IntCmd, len(l.streams))
	for i, info := range infos {
		group, err := findGroup(info, l.group)
		if err != nil {
			return nil, &commandError{command: info, err: err}
		}
		groups[i] = group
		if caughtUp := group.lag == 0 && group.hasDelivered(); group.streamExists && !caughtUp {
			lengths[i] = lengthRound.XLen(ctx, l.streams[i].key)
		}
	}
	if err := l.client.run(ctx, lengthRound); err != nil {
		return nil, err
	}
	for i, length := range lengths {
		if length != nil {
			groups[i].length = lengthRound.count(length)
		}
	}
	return groups, lengthRound.err
}

func findGroup(info *goredis.Cmd, name string) (groupInfo, error) {
	missing := groupInfo{lag: notGiven, entriesRead: notGiven}
	if strings.Contains(replyText(info.Err()), "no such key") {
		return missing, nil
	}
	groups, err := info.Slice()
	if err != nil {
		return missing, err
	}
	for _, fields := range groups {
		group, err := decodeGroup(fields, name)
		if err != nil || group.found {
			return group, err
		}
	}
	missing.streamExists = true
	return missing, nil
}

// decodeGroup reads a list of names and values. The group is found if it has the wanted name.
func decodeGroup(fields any, wanted string) (groupInfo, error) {
	group := groupInfo{streamExists: true, pending: notGiven, lag: notGiven, entriesRead: notGiven}
	pairs, _ := fields.([]any)
	hasID := false
	for i := 0; i+1 < len(pairs); i += 2 {
		field, _ := pairs[i].(string)
		text, _ := pairs[i+1].(string)
		value, isNumber := pairs[i+1].(int64)
		switch {
		case field == "name":
			group.found = text == wanted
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
	if group.pending < 0 || !hasID {
		return group, errGarbled
	}
	return group, nil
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

func (id streamID) unixMillis() int64 { return int64(min(id.millis, math.MaxInt64)) }

// next is the start of a range that excludes id. Redis has a syntax for that only since 6.2.
func (id streamID) next() string {
	id.sequence++
	if id.sequence == 0 {
		id.millis++
	}
	return strconv.FormatUint(id.millis, 10) + "-" + strconv.FormatUint(id.sequence, 10)
}
