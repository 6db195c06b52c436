package connect

import (
	"fmt"
	"net/http"
	"strings"
)

// maxErrorBytes of a failed reply are kept, which is enough for a server's reason.
const maxErrorBytes = 512

// StatusError is an HTTP status other than 200.
type StatusError struct {
	Code int
	// Fix says what to do about it. A source that knows better may replace it.
	Fix string
	// reply is the start of the server's text, and is never shown.
	reply string
}

func (e StatusError) Error() string { return fmt.Sprintf("HTTP status %d: %s", e.Code, e.Fix) }

// Mentions reports whether the server's reply gave this reason.
func (e StatusError) Mentions(reason string) bool { return strings.Contains(e.reply, reason) }

// Absent reports whether the server has nothing to serve for the request.
func (e StatusError) Absent() bool {
	return e.Code == http.StatusBadRequest || e.Code == http.StatusNotFound || e.Code == http.StatusNotImplemented
}

// StatusError returns the error for a status, with the fix that holds for any server.
func (c Client) StatusError(code int) StatusError {
	names := c.connector.names
	err := StatusError{Code: code, Fix: "check the server's health and log"}
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		err.Fix = names.Credentials
	case code == http.StatusBadRequest && c.connector.tls == nil:
		err.Fix = "check the port and path; if the port serves TLS, " + names.TurnTLSOn
	case err.Absent():
		err.Fix = "check the port and path"
	case code >= 300 && code < 400:
		err.Fix = "redirects are not followed, so give the final address and path"
	}
	return err
}
