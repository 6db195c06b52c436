// Package connect is how sources reach their servers: the TLS keys, the HTTP client, and the wording
// of network errors. Its errors are safe to show: none holds a secret or any text of a reply.
package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"

	"github.com/inferscale/inferscale/internal/source/netguard"
)

// KeyNames tells a source's keys, so that an error can name the one to change.
type KeyNames struct {
	// Prefix starts the names of the TLS keys, as pod does in podCA.
	Prefix string
	// Address is the key or keys that say where the server is.
	Address string
	// TurnTLSOn and TurnTLSOff are instructions, such as "set podTLS to true".
	TurnTLSOn, TurnTLSOff string
	// Credentials is what to do when an HTTP server refuses the request for lack of them.
	Credentials string
}

// SwitchedTLS returns the names of a source whose TLS is turned on by TLS.SwitchKey.
func SwitchedTLS(prefix, address, credentials string) KeyNames {
	return KeyNames{
		Prefix: prefix, Address: address, Credentials: credentials,
		TurnTLSOn: "set " + prefix + "TLS to true", TurnTLSOff: "remove " + prefix + "TLS",
	}
}

// ErrTimeout is the error of a server that does not answer, or stops in the middle.
var ErrTimeout = errors.New("no complete reply in time: " +
	"check that the server is healthy and that no NetworkPolicy blocks it")

// Explain puts a failure of the network or of TLS in words of its own, since a library's error may
// quote a URL or a reply. It returns nil for any other error.
func (n KeyNames) Explain(err error, usesTLS bool) error {
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return refused
	}
	if explained := n.explainTLS(err); explained != nil {
		return explained
	}
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case is[*net.DNSError](err):
		return fmt.Errorf("the name does not resolve: check %s, and write a Service as name.namespace", n.Address)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("connection refused: check that the server is running, and the port in %s", n.Address)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), isNetwork && network.Timeout():
		return ErrTimeout
	case endedEarly(err) && usesTLS:
		return fmt.Errorf("the reply was cut short: "+
			"check that the server is healthy, and whether it needs %sClientCert", n.Prefix)
	case endedEarly(err):
		return fmt.Errorf("the reply was cut short: check that the server is healthy; if the port serves TLS, %s",
			n.TurnTLSOn)
	case is[*net.OpError](err):
		return fmt.Errorf("cannot connect: check %s and the network", n.Address)
	}
	return nil
}

func (n KeyNames) explainTLS(err error) error {
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case is[x509.HostnameError](err):
		return fmt.Errorf("the server's certificate is for another name: set %sServerName to a name that it lists",
			n.Prefix)
	case is[x509.CertificateInvalidError](err):
		return errors.New("the server's certificate has expired or is not valid for a server: renew it")
	case is[*tls.CertificateVerificationError](err):
		return fmt.Errorf("the server's certificate is not trusted: set %[1]sCA or %[1]sCAFromEnv to its authority",
			n.Prefix)
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the server does not speak TLS: %s, or use its TLS port", n.TurnTLSOff)
	case operation != nil && operation.Op == "remote error":
		// This is how crypto/tls reports the server's alert.
		return fmt.Errorf("the server refused the TLS handshake: "+
			"set %[1]sClientCert and %[1]sClientKey to a pair that it trusts", n.Prefix)
	}
	return nil
}

func endedEarly(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}
