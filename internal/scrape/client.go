// Package scrape finds the servers behind a trigger's addresses and fetches from them over HTTP.
// Its errors are safe to show: none holds a token or any text of a reply.
package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

// MaxReplyBytes limits a reply's body, both before and after decompression.
const MaxReplyBytes = 8 << 20

const (
	maxHeaderBytes  = 64 << 10
	shortReplyBytes = 64 << 10
	// longestFetch applies when the caller's context allows more.
	longestFetch = 30 * time.Second
	// The classic format keeps the colons in metric names, which OpenMetrics may rewrite.
	acceptMetrics = "text/plain;version=0.0.4"
)

var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// Client fetches from one endpoint with one token, and keeps one connection open between fetches.
// It is safe for concurrent use.
//
// It does without http.Transport, which logs the text of surplus reply bytes and runs two
// goroutines for every connection.
type Client struct {
	network  *netguard.Guard
	endpoint Endpoint
	token    trigger.Secret

	mu     sync.Mutex
	idle   *connection
	closed bool
}

type connection struct {
	net.Conn
	// budget counts the bytes that the current reply may still take from the wire.
	budget limitedReader
	reader *bufio.Reader
}

// NewClient does no I/O. An empty token sends no Authorization header.
func NewClient(network *netguard.Guard, endpoint Endpoint, token trigger.Secret) *Client {
	return &Client{network: network, endpoint: endpoint, token: token}
}

// Close drops the idle connection. A fetch in progress ends with its context.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	if idle := c.takeIdle(); idle != nil {
		_ = idle.Close()
	}
}

// Metrics fetches Prometheus text and returns the series that the parser wants.
func (c *Client) Metrics(ctx context.Context, path string, parser *promtext.Parser) (page promtext.Page, err error) {
	err = c.fetch(ctx, path, acceptMetrics, func(body io.Reader, framed bool) (err error) {
		text, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		if page, err = parser.Parse(text); page.Unterminated && !framed {
			page, err = promtext.Page{}, errUnterminated
		}
		return err
	})
	return page, err
}

// JSON fetches a whole body for the caller to decode. Mind that encoding/json's errors quote
// their input.
func (c *Client) JSON(ctx context.Context, path string) (body []byte, err error) {
	err = c.fetch(ctx, path, "application/json", func(reply io.Reader, _ bool) (err error) {
		body, err = io.ReadAll(reply)
		return err
	})
	if err != nil {
		return nil, err
	}
	return body, nil
}

// Mentions reports whether a path serves a short reply that holds the text.
func (c *Client) Mentions(ctx context.Context, path, text string) (found bool) {
	err := c.fetch(ctx, path, "application/json", func(reply io.Reader, _ bool) error {
		body, err := io.ReadAll(&limitedReader{reader: reply, left: shortReplyBytes})
		found = bytes.Contains(body, []byte(text))
		return err
	})
	return found && err == nil
}

// bodyReader must consume the body or fail. A framed body has a length, chunks or a checksum, so
// reading it fails if it was cut short. Any other just ends with the connection.
type bodyReader func(body io.Reader, framed bool) error

func (c *Client) fetch(ctx context.Context, path, accept string, read bodyReader) error {
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return errors.New("the path is malformed: write one such as /metrics")
	}
	request := &http.Request{
		Method: http.MethodGet, URL: target, Host: c.endpoint.hostPort(),
		Header: http.Header{"Accept": {accept}, "Accept-Encoding": {"gzip"}, "User-Agent": {"inferscale"}},
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+string(c.token))
	}
	ctx, cancel := context.WithTimeout(ctx, longestFetch)
	defer cancel()

	// The server may have closed the idle connection meanwhile, which deserves a second try.
	if conn := c.takeIdle(); conn != nil {
		if answered, err := c.exchange(ctx, conn, request, read); answered || ctx.Err() != nil {
			return explain(ctx, err)
		}
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return explainDial(ctx, err)
	}
	_, err = c.exchange(ctx, conn, request, read)
	return explain(ctx, err)
}

func (c *Client) dial(ctx context.Context) (*connection, error) {
	raw, err := c.network.DialResolved(ctx, c.endpoint.Host, c.endpoint.Address)
	if err != nil && c.endpoint.alternate.IsValid() {
		if other, otherErr := c.network.DialResolved(ctx, c.endpoint.Host, c.endpoint.alternate); otherErr == nil {
			raw, err = other, nil
		}
	}
	if err != nil {
		return nil, err
	}
	conn := &connection{Conn: raw, budget: limitedReader{reader: raw}}
	conn.reader = bufio.NewReader(&conn.budget)
	return conn, nil
}

// exchange makes one request, then keeps the connection or closes it.
func (c *Client) exchange(ctx context.Context, conn *connection, request *http.Request, read bodyReader) (answered bool, err error) {
	reusable := false
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !stop() || !reusable || !c.keep(conn) {
			_ = conn.Close()
		}
	}()

	conn.budget.left = maxHeaderBytes
	if err := request.Write(conn); err != nil {
		return false, err
	}
	response, err := http.ReadResponse(conn.reader, request) //nolint:bodyclose // Closing would drain it; the connection is closed instead.
	if err != nil {
		return false, err
	}
	// A server says 408 as it gives up on an idle connection.
	if response.StatusCode != http.StatusOK {
		return response.StatusCode != http.StatusRequestTimeout, StatusError(response.StatusCode)
	}
	conn.budget.left = MaxReplyBytes + maxHeaderBytes
	err = readBody(response, read)
	reusable = err == nil && !response.Close && conn.reader.Buffered() == 0
	return true, err
}

func readBody(response *http.Response, read bodyReader) error {
	if response.ContentLength > MaxReplyBytes {
		return errTooLarge
	}
	var body io.Reader = response.Body
	framed := response.ContentLength >= 0 || len(response.TransferEncoding) > 0
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") && response.ContentLength != 0 {
		decompressor := decompressors.Get().(*gzip.Reader)
		defer decompressors.Put(decompressor)
		if err := decompressor.Reset(body); err != nil {
			return err
		}
		body, framed = decompressor, true
	}
	return read(&limitedReader{reader: body, left: MaxReplyBytes}, framed)
}

func (c *Client) takeIdle() *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := c.idle
	c.idle = nil
	return idle
}

func (c *Client) keep(conn *connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.idle != nil {
		return false
	}
	c.idle = conn
	return true
}

// limitedReader fails past its limit, where io.LimitedReader would pretend that the data ended.
type limitedReader struct {
	reader io.Reader
	left   int
}

func (l *limitedReader) Read(buffer []byte) (int, error) {
	n, err := l.reader.Read(buffer)
	if l.left -= n; l.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}
