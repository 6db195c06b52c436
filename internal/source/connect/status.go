package connect

import (
	"fmt"
	"net/http"
)

// StatusError is an HTTP status other than 200.
type StatusError struct {
	Code int
	// Fix says what to do about it. A source that knows better may replace it.
	Fix string
}

func (e StatusError) Error() string { return fmt.Sprintf("HTTP status %d: %s", e.Code, e.Fix) }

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
		// This is how Go's servers and nginx answer plain HTTP on a TLS port.
		err.Fix = "check the port and path; if the port serves TLS, " + names.TurnTLSOn
	case err.Absent():
		err.Fix = "check the port and path"
	case code >= 300 && code < 400:
		err.Fix = "redirects are not followed, so give the final address and path"
	}
	return err
}
