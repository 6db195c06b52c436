package connect

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

// MaxReplyBytes limits a reply's body, after decompression.
const MaxReplyBytes = 8 << 20

const (
	maxHeaderBytes = 64 << 10
	// maxIdleConnections to one server are kept. Only a Prometheus gets several requests at once.
	maxIdleConnections = 64
	idleTimeout        = 90 * time.Second
	// The classic format keeps the colons in metric names, which OpenMetrics may rewrite.
	acceptMetrics = "text/plain;version=0.0.4"
)

var (
	// ErrTooLarge is the error of a reply over MaxReplyBytes.
	ErrTooLarge = fmt.Errorf("the reply is over the limit of %d MiB: check the path, or ask for fewer series",
		MaxReplyBytes>>20)

	errUnterminated = errors.New("the reply may end in the middle of a line: " +
		"make the server end its last line with a line feed, or send Content-Length")
)

// Access is how a trigger proves itself to an HTTP server, and the server to it. Two triggers share a
// reply only if their Access is equal.
type Access struct {
	TLS TLS
	// Token is for bearer authentication, and Username and Password for basic authentication.
	Token, Username, Password trigger.Secret
	// HeaderName, if set, is one more header to send.
	HeaderName, HeaderValue string
	// Timeout is how long a reply may take, or zero for the source's default.
	Timeout time.Duration
}

// Connector makes the HTTP clients of one trigger.
type Connector struct {
	Access  Access
	network *netguard.Guard
	names   KeyNames
	tls     *tls.Config
}

// NewConnector does no I/O.
func NewConnector(network *netguard.Guard, names KeyNames, access Access) *Connector {
	return &Connector{Access: access, network: network, names: names, tls: access.TLS.Config()}
}

// Client fetches from one server, and keeps its connections open in between. It follows no redirect
// and uses no proxy. It is safe for concurrent use.
type Client struct {
	connector *Connector
	// origin is the scheme, host and port.
	origin    string
	transport *http.Transport
	// memory is charged for each reply as it arrives. It is nil for no limit but MaxReplyBytes.
	memory *fair.Account
}

// ToHost returns a client of whichever address of host:port answers.
func (c *Connector) ToHost(hostPort string) Client {
	return c.newClient(hostPort, c.network.DialContext)
}

// ToEndpoint returns a client of one server among those that a name stands for.
func (c *Connector) ToEndpoint(endpoint Endpoint) Client {
	if endpoint.DialHost {
		return c.ToHost(endpoint.hostPort())
	}
	return c.newClient(endpoint.hostPort(), func(ctx context.Context, _, _ string) (net.Conn, error) {
		return c.network.DialResolved(ctx, endpoint.Host, endpoint.Address)
	})
}

func (c *Connector) newClient(hostPort string, dial func(context.Context, string, string) (net.Conn, error)) Client {
	origin := "http://" + hostPort
	if c.tls != nil {
		origin = "https://" + hostPort
	}
	return Client{connector: c, origin: origin, transport: &http.Transport{
		DialContext: dial, TLSClientConfig: c.tls, TLSHandshakeTimeout: netguard.DialTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout,
	}}
}

// Charging returns the same client, with its replies counted against an account.
func (c Client) Charging(memory *fair.Account) Client {
	c.memory = memory
	return c
}

// Close drops the idle connections. A fetch in progress ends with its context.
func (c Client) Close() { c.transport.CloseIdleConnections() }

// Reply is a whole response. Its body is the server's text, so it must not reach an error or a log.
type Reply struct {
	Status int
	Body   []byte
	// Framed means that the body had a length, chunks or a checksum, and so is known to be whole. Any
	// other just ends with the connection.
	Framed bool
}

// Metrics fetches Prometheus text and returns the series that the parser wants.
func (c Client) Metrics(ctx context.Context, path string, parser *promtext.Parser) (promtext.Page, error) {
	reply, err := c.Get(ctx, path, acceptMetrics)
	if err != nil {
		return promtext.Page{}, err
	}
	page, err := parser.Parse(reply.Body)
	if page.Unterminated && !reply.Framed {
		return promtext.Page{}, errUnterminated
	}
	return page, err
}

// Get fetches a path. Any status but 200 is a StatusError.
func (c Client) Get(ctx context.Context, path, accept string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.origin+path, nil)
	if err != nil {
		return Reply{}, errors.New("the path is malformed: write one such as /metrics")
	}
	request.Header.Set("Accept", accept)
	reply, err := c.Do(request)
	if err == nil && reply.Status != http.StatusOK {
		status := c.StatusError(reply.Status)
		status.reply = string(reply.Body[:min(len(reply.Body), maxErrorBytes)])
		return Reply{}, status
	}
	return reply, err
}

// Do adds the credentials to a request and sends it. It returns a reply of any status.
func (c Client) Do(request *http.Request) (Reply, error) {
	c.connector.Access.addTo(request)
	request.Header.Set("User-Agent", "inferscale")
	response, err := c.transport.RoundTrip(request)
	if c.connector.tls == nil && hungUp(err) {
		return Reply{}, fmt.Errorf("the server hung up without a reply, as a TLS port does: "+
			"%s, or else check that the server is healthy", c.connector.names.TurnTLSOn)
	}
	if err != nil {
		return Reply{}, c.explain(request.Context(), err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(&meteredReader{body: response.Body, memory: c.memory})
	switch {
	case err != nil && response.StatusCode != http.StatusOK:
		return Reply{}, c.StatusError(response.StatusCode)
	case err != nil:
		return Reply{}, c.explain(request.Context(), err)
	case c.connector.tls == nil && asksForTLS(response.StatusCode, body):
		return Reply{}, fmt.Errorf("the port serves TLS: %s", c.connector.names.TurnTLSOn)
	}
	framed := response.ContentLength >= 0 || len(response.TransferEncoding) > 0 || response.Uncompressed
	return Reply{Status: response.StatusCode, Body: body, Framed: framed}, nil
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// asksForTLS recognises how Go's servers and nginx answer plain HTTP on a TLS port.
func asksForTLS(status int, body []byte) bool {
	return status == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS"))
}

func (a Access) addTo(request *http.Request) {
	switch {
	case a.Token != "":
		request.Header.Set("Authorization", "Bearer "+string(a.Token))
	case a.Username != "" || a.Password != "":
		request.SetBasicAuth(string(a.Username), string(a.Password))
	}
	if a.HeaderName != "" {
		request.Header.Set(a.HeaderName, a.HeaderValue)
	}
}

// explain replaces every error that is not known to be safe, since those of net/http quote the reply.
func (c Client) explain(ctx context.Context, err error) error {
	if errors.Is(err, ErrTooLarge) || is[*fair.LimitError](err) {
		return err
	}
	if ctx.Err() != nil {
		return ErrTimeout
	}
	names, usesTLS := c.connector.names, c.connector.tls != nil
	if explained := names.Explain(err, usesTLS); explained != nil {
		return explained
	}
	if usesTLS {
		return fmt.Errorf("the reply is not valid HTTP: check the port in %s", names.Address)
	}
	return fmt.Errorf("the reply is not valid HTTP: check the port in %s; if it serves TLS, %s",
		names.Address, names.TurnTLSOn)
}

// meteredReader fails past the limits, where io.LimitedReader would pretend that the data ended.
type meteredReader struct {
	body   io.Reader
	memory *fair.Account
	read   int
}

func (m *meteredReader) Read(buffer []byte) (int, error) {
	n, err := m.body.Read(buffer)
	m.read += n
	if m.read > MaxReplyBytes {
		return 0, ErrTooLarge
	}
	if m.memory != nil {
		if limit := m.memory.Take(n); limit != nil {
			return 0, limit
		}
	}
	return n, err
}
