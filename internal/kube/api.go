package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

const (
	heartbeatInterval = 2 * time.Second
	heartbeatTimeout  = 5 * time.Second
	requestTimeout    = 15 * time.Second
	// maxRequests bounds the requests in flight, not counting open watches.
	maxRequests   = 32
	maxReplyBytes = 128 << 20
)

// api speaks JSON to the API server through client-go's transport, which handles credentials and
// their rotation. Decoding straight into trimmed types is what keeps the caches small.
type api struct {
	base        *url.URL
	http        *http.Client
	connections *connrotation.Dialer
	slots       chan struct{}
	// away holds the cause while the heartbeat fails.
	away atomic.Pointer[string]
}

func newAPI(config *rest.Config) (*api, error) {
	config = rest.CopyConfig(config)
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: requestTimeout}).DialContext
	}
	connections := connrotation.NewDialer(config.Dial)
	config.Dial = connections.DialContext
	config.UserAgent = "inferscale"
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &api{base: base, http: client, connections: connections, slots: make(chan struct{}, maxRequests)}, nil
}

// request is one call to the API server.
type request struct {
	// action completes "inferscale may not ...".
	action string
	// method is GET if left out.
	method      string
	path        string
	query       url.Values
	contentType string
	body        io.Reader
}

// awayError is returned without any I/O while the heartbeat fails.
type awayError string

func (e awayError) Error() string { return string(e) }

// statusError is a refusal. The server's own message is a response body, so it is left out.
type statusError struct {
	action string
	code   int
}

func (e statusError) Error() string {
	switch e.code {
	case http.StatusUnauthorized:
		return "the Kubernetes API server rejects inferscale's credentials: check its ServiceAccount or kubeconfig"
	case http.StatusForbidden:
		return "inferscale may not " + e.action + ": grant that right, or add the namespace to the chart value rbac.namespaces"
	case http.StatusNotFound:
		return "cannot " + e.action + ": the Kubernetes API server has no such resource; check the name, and that its CRD is installed"
	default:
		return fmt.Sprintf("cannot %s: the Kubernetes API server answered %d %s", e.action, e.code, http.StatusText(e.code))
	}
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && status.code == code
}

// unreachable words a failure the same way each time; the original holds a changing port number.
func unreachable(err error) error {
	problem := "the connection failed"
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(err, context.Canceled) {
		problem = "no answer in time"
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		problem = "connection refused"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		problem = "its certificate is not trusted"
	}
	return fmt.Errorf("cannot reach the Kubernetes API server (%s): check the control plane and the network path to it", problem)
}

func (a *api) reachable() error {
	if cause := a.away.Load(); cause != nil {
		return awayError(*cause)
	}
	return nil
}

// ping takes no slot, so that a queue of slow requests is not mistaken for an outage.
func (a *api) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	body, err := a.send(ctx, request{action: "ask for its version", path: "/version"})
	if status, ok := errors.AsType[statusError](err); ok && status.code < http.StatusInternalServerError {
		return nil
	}
	if err != nil {
		return err
	}
	return body.Close()
}

// call decodes the reply into result.
func (a *api) call(ctx context.Context, r request, result any) error {
	if err := a.takeSlot(ctx); err != nil {
		return err
	}
	defer a.freeSlot()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := a.send(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	if json.NewDecoder(io.LimitReader(body, maxReplyBytes)).Decode(result) != nil {
		return fmt.Errorf("cannot %s: the Kubernetes API server's reply was cut short, malformed or over %d MiB", r.action, maxReplyBytes>>20)
	}
	return nil
}

// stream returns a body that lasts as long as ctx. It calls cancel if the reply is slow to begin.
func (a *api) stream(ctx context.Context, cancel context.CancelFunc, r request) (io.ReadCloser, error) {
	if err := a.takeSlot(ctx); err != nil {
		return nil, err
	}
	defer a.freeSlot()
	defer time.AfterFunc(requestTimeout, cancel).Stop()
	return a.send(ctx, r)
}

func (a *api) takeSlot(ctx context.Context) error {
	select {
	case a.slots <- struct{}{}:
	case <-ctx.Done():
		return unreachable(ctx.Err())
	}
	err := a.reachable()
	if err != nil {
		a.freeSlot()
	}
	return err
}

func (a *api) freeSlot() { <-a.slots }

func (a *api) send(ctx context.Context, r request) (io.ReadCloser, error) {
	address := a.base.JoinPath(r.path)
	address.RawQuery = r.query.Encode()
	outgoing, err := http.NewRequestWithContext(ctx, r.method, address.String(), r.body)
	if err != nil {
		return nil, fmt.Errorf("cannot %s: %w", r.action, err)
	}
	outgoing.Header.Set("Accept", "application/json")
	if r.contentType != "" {
		outgoing.Header.Set("Content-Type", r.contentType)
	}
	response, err := a.http.Do(outgoing)
	if err != nil {
		return nil, unreachable(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, statusError{r.action, response.StatusCode}
	}
	return response.Body, nil
}
