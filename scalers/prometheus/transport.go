package prometheus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	maxReplyBytes  = 1 << 20
	maxHeaderBytes = 64 << 10
	maxConnections = 64
)

var (
	errNotPrometheus = errors.New("the reply is not from Prometheus's query API, or was cut short: check prometheusURL's scheme, port and path")

	// The client gives an HTTP status only in its message.
	statusMessage = regexp.MustCompile(`^(?:client error:|server error:|bad response code) (\d{3})$`)
	parsePosition = regexp.MustCompile(`\b(\d{1,5}):(\d{1,5}): parse error`)
)

// transport reaches one server through the guard, with its token, and limits each reply.
type transport struct {
	inner *http.Transport
	token trigger.Secret
	// stopDials ends connection attempts, which outlive the request that began them.
	stopDials context.CancelFunc
}

func newTransport(network *netguard.Guard, key serverKey) *transport {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if key.ca != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(key.ca))
	}
	lifetime, stop := context.WithCancel(context.Background())
	return &transport{token: key.token, stopDials: stop, inner: &http.Transport{
		DialContext: func(_ context.Context, protocol, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(lifetime, queryTimeout)
			defer cancel()
			return network.DialContext(ctx, protocol, address)
		},
		TLSClientConfig: config, TLSHandshakeTimeout: queryTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: 90 * time.Second,
	}}
}

func (t *transport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "inferscale")
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+string(t.token))
	}
	response, err := t.inner.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// The body has been decompressed by now.
	response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	return response, nil
}

func (t *transport) close() {
	t.stopDials()
	t.inner.CloseIdleConnections()
}

// explain puts an error in words of its own, since the client's quote the URL and the reply.
func explain(ctx context.Context, err error) error {
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return refused
	}
	if reply, ok := errors.AsType[*v1.Error](err); ok {
		return explainReply(reply)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%w: check prometheusURL's port, and that the server is running", errno)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("no complete reply in time: check the server's health, or make the query cheaper with a recording rule")
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("the reply is over the limit of %d MiB: aggregate the result into one series", maxReplyBytes>>20)
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the server's name does not resolve: check prometheusURL, and give the Service's namespace too")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the server's certificate is not trusted for this name: set prometheusCA, and check the name and the expiry date")
	}
	return errNotPrometheus
}

func explainReply(reply *v1.Error) error {
	status := statusOf(reply)
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("HTTP status %d: check prometheusTokenFromEnv, which KEDA drops if the workload lacks that variable", status)
	case status/100 == 3:
		return fmt.Errorf("HTTP status %d: redirects are not followed, so give the final URL in prometheusURL", status)
	case status == http.StatusNotFound:
		return fmt.Errorf("HTTP status %d: check prometheusURL's path", status)
	case status != 0:
		return fmt.Errorf("HTTP status %d: check the server's health and log", status)
	case reply.Type == v1.ErrBadResponse:
		return errNotPrometheus
	}
	if at := parsePosition.FindStringSubmatch(reply.Msg); at != nil {
		return fmt.Errorf("not valid PromQL at line %s, column %s: run the query on the server to see why", at[1], at[2])
	}
	return errors.New("the server could not run the query: run it there to see why")
}

// statusOf returns the HTTP status behind the client's error, or zero.
func statusOf(err error) (status int) {
	if reply, ok := errors.AsType[*v1.Error](err); ok {
		if match := statusMessage.FindStringSubmatch(reply.Msg); match != nil {
			status, _ = strconv.Atoi(match[1]) // Three digits.
		}
	}
	return status
}
