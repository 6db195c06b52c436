package redis

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	// maxReplyBytes limits the replies to one pipeline.
	maxReplyBytes = 32 << 20
	// elementBytes is about the most that go-redis allocates for one declared element of an array.
	elementBytes = 48
	// maxDepth limits nested arrays, which go-redis decodes by recursion. CLUSTER SLOTS has four levels.
	maxDepth = 8
)

// checkedConn limits replies. go-redis allocates whatever length a reply declares, so a few garbled
// bytes could otherwise end the process.
type checkedConn struct {
	net.Conn
	// breaks counts the failures of this connection and its fellows.
	breaks *atomic.Uint64
	// written tells Read, which a subscription calls from another goroutine, that a request went out.
	written atomic.Bool
	replies replyChecker
	err     error
}

func (c *checkedConn) Write(data []byte) (int, error) {
	c.written.Store(true)
	n, err := c.Conn.Write(data)
	c.noteBreak(err)
	return n, err
}

func (c *checkedConn) Read(data []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.Conn.Read(data)
	c.noteBreak(err)
	if c.written.Swap(false) {
		c.replies.spent = 0
	}
	c.err = c.replies.check(data[:n])
	if c.err != nil {
		return 0, c.err
	}
	return n, err
}

func (c *checkedConn) noteBreak(err error) {
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, net.ErrClosed) {
		c.breaks.Add(1)
	}
}

// replyChecker follows the framing of RESP2, and charges each length as it is declared.
type replyChecker struct {
	// spent is the bytes charged since the last request.
	spent int
	// kind is the first byte of the line being read, or zero between lines.
	kind     byte
	length   int
	negative bool
	// skip is what remains of a bulk string.
	skip int
	// open holds the elements still to come in each enclosing array.
	open []int
}

func (c *replyChecker) check(data []byte) error {
	for len(data) > 0 {
		if c.skip > 0 {
			n := min(c.skip, len(data))
			c.skip, data = c.skip-n, data[n:]
			continue
		}
		c.spent++
		if err := c.take(data[0]); err != nil {
			return err
		}
		if c.spent > maxReplyBytes || c.length > maxReplyBytes {
			return errTooLarge
		}
		data = data[1:]
	}
	return nil
}

func (c *replyChecker) take(b byte) error {
	switch {
	case c.kind == 0:
		if b != '+' && b != '-' && b != ':' && b != '$' && b != '*' {
			return errGarbled
		}
		// At an error inside an array, a typed command stops reading and leaves the rest to the next one.
		if b == '-' && len(c.open) > 0 {
			return errGarbled
		}
		c.kind, c.length, c.negative = b, 0, false
	case b == '\n':
		return c.endLine()
	case c.kind != '$' && c.kind != '*', b == '\r':
		// Only strings and arrays declare a length.
	case b == '-' && c.length == 0:
		c.negative = true
	case b >= '0' && b <= '9':
		c.length = 10*c.length + int(b-'0')
	default:
		return errGarbled
	}
	return nil
}

func (c *replyChecker) endLine() error {
	kind := c.kind
	c.kind = 0
	if c.negative && c.length != 1 {
		return errGarbled
	}
	if kind == '*' && !c.negative && c.length > 0 {
		c.spent += elementBytes * c.length
		c.open = append(c.open, c.length)
		if len(c.open) > maxDepth {
			return errGarbled
		}
		return nil
	}
	if kind == '$' && !c.negative {
		c.skip = c.length + len("\r\n")
		c.spent += c.skip
	}
	// This element may be the last of its array, and that array the last of its own.
	for last := len(c.open) - 1; last >= 0; last-- {
		c.open[last]--
		if c.open[last] > 0 {
			break
		}
		c.open = c.open[:last]
	}
	return nil
}

// failedConn stands for a dial that failed, and reports that on first use. Told of failed dials,
// go-redis's pool answers with a stale error while a goroutine that outlives Close probes the server.
type failedConn struct{ err error }

// newFailedConn wraps the error, since go-redis takes one layer off an error in its handshake.
func newFailedConn(err error) failedConn { return failedConn{fmt.Errorf("dial: %w", err)} }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (failedConn) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
