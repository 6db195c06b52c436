package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/source/promtext"
)

var errTooLarge = fmt.Errorf("the reply is over the limit of %d MiB: check the path, or export fewer series", MaxReplyBytes>>20)

const errUnterminated = promtext.FormatError("the reply may end in the middle of a line: " +
	"make the server end its last line with a line feed, or send Content-Length")

// ErrTimeout is the error of a fetch that outlasts its context.
var ErrTimeout = errors.New("no complete reply in time: check that the server is healthy and that no NetworkPolicy blocks it")

// StatusError is an HTTP status other than 200.
type StatusError int

func (e StatusError) Error() string {
	fix := "check the server's log"
	switch {
	case e.Denied():
		fix = "check the bearer token and its rights"
	case e.Absent():
		fix = "check the port and path, and that metrics are enabled"
	case e >= 300 && e < 400:
		fix = "redirects are not followed, so give the final path"
	}
	return fmt.Sprintf("HTTP status %d: %s", int(e), fix)
}

// Denied reports whether the server wants a token, or another one.
func (e StatusError) Denied() bool { return e == http.StatusUnauthorized || e == http.StatusForbidden }

// Absent reports whether the server has nothing to serve for the request.
func (e StatusError) Absent() bool {
	return e == http.StatusBadRequest || e == http.StatusNotFound || e == http.StatusNotImplemented
}

// explain replaces every error that is not known to be safe, since net/http's quote the reply.
func explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if status, ok := errors.AsType[StatusError](err); ok {
		return status
	}
	if format, ok := errors.AsType[promtext.FormatError](err); ok {
		return format
	}
	switch {
	case errors.Is(err, errTooLarge):
		return errTooLarge
	case ctx.Err() != nil:
		return ErrTimeout
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the reply was cut short: check that the server is healthy and that the port serves plain HTTP")
	}
	return errors.New("the reply is not valid HTTP: check that the port serves plain HTTP")
}

func explainDial(ctx context.Context, err error) error {
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return refused
	}
	if ctx.Err() != nil {
		return ErrTimeout
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%w: check the port, and that the server is running", errno)
	}
	return errors.New("cannot connect: check the address, and that the server is running")
}
