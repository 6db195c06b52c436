package redis

import (
	"context"
	"errors"
	"strconv"

	goredis "github.com/redis/go-redis/v9"
)

// idBytes is what one id or name is expected to cost in a reply.
const idBytes = 128

// round is the commands that a reader sends together. Its methods decode their replies, and keep the
// first failure in err, so that a layout checks once.
type round struct {
	commands []*goredis.Cmd
	// payload is the expected size of the replies that are more than a number.
	payload int
	err     error
}

func (r *round) weight() int { return r.payload + idBytes*len(r.commands) }

// ask adds a command whose first argument is its key.
func (r *round) ask(args ...any) *goredis.Cmd { return r.askAt(1, args...) }

// askAt says where the key stands, which a cluster routes by.
func (r *round) askAt(keyPosition int8, args ...any) *goredis.Cmd {
	command := goredis.NewCmd(context.Background(), args...)
	command.SetFirstKeyPos(keyPosition)
	r.commands = append(r.commands, command)
	return command
}

// askIDs reads a list or sorted set of about count ids, as command LRANGE or ZRANGE. It returns nil if
// there are none. The range is not cut at count, or an id added since would push another out of sight.
func (r *round) askIDs(command, key string, count int) *goredis.Cmd {
	if count = min(count, maxEntries); count == 0 {
		return nil
	}
	r.payload += count * idBytes
	return r.ask(command, key, 0, maxEntries-1)
}

// value is nil for a command that was not sent or that failed, and for Redis's nil.
func (r *round) value(command *goredis.Cmd) any {
	if command == nil || errors.Is(command.Err(), goredis.Nil) {
		return nil
	}
	if command.Err() != nil {
		r.fail(command, command.Err())
		return nil
	}
	return command.Val()
}

func (r *round) fail(command *goredis.Cmd, err error) {
	if r.err == nil {
		r.err = &commandError{command: command, err: err}
	}
}

// count decodes a reply that must be a number of things.
func (r *round) count(command *goredis.Cmd) int {
	value, ok := r.value(command).(int64)
	if !ok || value < 0 {
		r.fail(command, errGarbled)
		return 0
	}
	return int(value)
}

// text decodes a string, where Redis's nil is "".
func (r *round) text(command *goredis.Cmd) string {
	value := r.value(command)
	text, ok := value.(string)
	if !ok && value != nil {
		r.fail(command, errGarbled)
	}
	return text
}

// array decodes an array of anything.
func (r *round) array(command *goredis.Cmd) []any {
	items, ok := r.value(command).([]any)
	if !ok && command != nil {
		r.fail(command, errGarbled)
	}
	return items
}

// texts decodes an array of strings, where Redis's nil is "".
func (r *round) texts(command *goredis.Cmd) []string {
	items := r.array(command)
	texts := make([]string, len(items))
	for i, item := range items {
		var ok bool
		if texts[i], ok = item.(string); !ok && item != nil {
			r.fail(command, errGarbled)
		}
	}
	return texts
}

// fields decodes the reply to HMGET, which always has the length asked for.
func (r *round) fields(command *goredis.Cmd) []string {
	texts, want := r.texts(command), len(command.Args())-2
	if len(texts) != want {
		r.fail(command, errGarbled)
		return make([]string, want)
	}
	return texts
}

// firstScore decodes a range of one member WITHSCORES. It is zero for an empty range.
func (r *round) firstScore(command *goredis.Cmd) float64 {
	texts := r.texts(command)
	if len(texts) < 2 {
		return 0
	}
	score, _ := strconv.ParseFloat(texts[1], 64)
	return score
}

// number reads a counter or timestamp that a worker wrote. Anything else is zero.
func number(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return max(value, 0)
}
