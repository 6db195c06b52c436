package redis

import (
	"errors"
	"math"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// idBytes is what one id, name or number is expected to cost in a reply.
const idBytes = 128

// round is the commands that a reader sends together. The pipeline only collects them. The methods
// below take their results, and keep the first failure in err, so that a layout checks once.
type round struct {
	goredis.Pipeliner
	// payload is the expected size of the replies that are more than a number.
	payload int
	err     error
}

func (r *round) expectedBytes() int { return r.payload + idBytes*r.Len() }

// expectIDs makes room for about count ids. Their range should still be asked for up to maxEntries, or
// an id added since the count would push another out of sight.
func (r *round) expectIDs(count int) { r.payload += min(count, maxEntries) * idBytes }

func (r *round) fail(command goredis.Cmder, err error) {
	if r.err == nil {
		r.err = &commandError{command: command, err: err}
	}
}

// succeeded takes Redis's nil for a failure.
func (r *round) succeeded(command goredis.Cmder) bool {
	err := command.Err()
	if err != nil {
		r.fail(command, err)
	}
	return err == nil
}

// count is for a reply that must be a number of things.
func (r *round) count(command *goredis.IntCmd) int {
	if !r.succeeded(command) || command.Val() < 0 {
		r.fail(command, errGarbled)
		return 0
	}
	return int(command.Val())
}

// text is "" for Redis's nil, and for a command that was not sent.
func (r *round) text(command *goredis.StringCmd) string {
	if command == nil || errors.Is(command.Err(), goredis.Nil) || !r.succeeded(command) {
		return ""
	}
	return command.Val()
}

// texts is nil for a command that was not sent.
func (r *round) texts(command *goredis.StringSliceCmd) []string {
	if command == nil || !r.succeeded(command) {
		return nil
	}
	return command.Val()
}

// field is one value of an HMGET, or "" if the hash lacks it.
func (r *round) field(command *goredis.SliceCmd, index int) string {
	if !r.succeeded(command) || index >= len(command.Val()) {
		r.fail(command, errGarbled)
		return ""
	}
	text, _ := command.Val()[index].(string)
	return text
}

// firstScore is zero for an empty range.
func (r *round) firstScore(command *goredis.ZSliceCmd) float64 {
	if !r.succeeded(command) || len(command.Val()) == 0 {
		return 0
	}
	return command.Val()[0].Score
}

// number reads a counter or timestamp that a worker wrote. Anything else is zero.
func number(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return max(value, 0)
}

// timeAt is zero for a timestamp that is missing.
func timeAt(unixMillis int64) time.Time {
	const earliest = 1e12 // In 2001. Anything smaller is a counter, not a time.
	if unixMillis < earliest || unixMillis > math.MaxInt64/int64(time.Millisecond) {
		return time.Time{}
	}
	return time.UnixMilli(unixMillis)
}
