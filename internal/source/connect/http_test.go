package connect

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, handler http.HandlerFunc) (Client, *httptest.Server, *atomic.Int32) {
	t.Helper()
	connections := new(atomic.Int32)
	server := httptest.NewUnstartedServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	connector := NewConnector(testkit.Loopback(t), SwitchedTLS("pod", "podPort", "check the bearer token"), Access{Token: "s3cret"})
	client := connector.ToEndpoint(Endpoint{Host: "model", Address: netip.MustParseAddrPort(server.Listener.Addr().String())})
	t.Cleanup(client.Close)
	return client, server, connections
}

func TestConnectionIsReusedAndReplaced(t *testing.T) {
	client, server, connections := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") != acceptMetrics || r.Header.Get("Authorization") != "Bearer s3cret" ||
			!strings.HasPrefix(r.Host, "model:") || r.RequestURI != "/metrics?a=b" {
			t.Errorf("got a request for %s%s with %v", r.Host, r.RequestURI, r.Header)
		}
		w.Header().Set("Content-Encoding", "gzip")
		w.(http.Flusher).Flush()
		packer := gzip.NewWriter(w)
		defer packer.Close()
		_, _ = io.WriteString(packer, "a 7\n")
	})
	for i, want := range []int32{1, 1, 1, 2, 2} {
		if i == 3 {
			server.CloseClientConnections()
		}
		page, err := client.Metrics(t.Context(), "/metrics?a=b", promtext.NewParser("a"))
		if err != nil || page.Series("a")[0].Value != 7 || connections.Load() != want {
			t.Fatalf("fetch %d: got %+v, %v on connection %d", i, page, err, connections.Load())
		}
	}
}

func verbatim(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, reply)
			conn.Close()
		}
	}
}

func TestLastLineNeedsNoLineFeedInAWholeReply(t *testing.T) {
	for rest, whole := range map[string]bool{
		"Content-Length: 4\r\n\r\na 12":                            true,
		"Transfer-Encoding: chunked\r\n\r\n4\r\na 12\r\n0\r\n\r\n": true,
		"\r\na 12\n":                    true,
		"Content-Length: 6\r\n\r\na 12": false,
		"Transfer-Encoding: chunked\r\n\r\n4\r\na 12\r\n": false,
		"\r\na 12": false,
	} {
		client, _, _ := serve(t, verbatim("HTTP/1.1 200 OK\r\n"+rest))
		page, err := client.Metrics(t.Context(), "/", promtext.NewParser("a"))
		if (err == nil) != whole || whole && page.Series("a")[0].Value != 12 {
			t.Errorf("%q: got %+v, %v", rest, page, err)
		}
	}
}

func TestRepliesOnTheWire(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	full := strings.Repeat("x", MaxReplyBytes)
	for name, test := range map[string]struct{ reply, body, cause string }{
		"ends with the connection": {reply: "HTTP/1.0 200 OK\r\n\r\n{}", body: "{}"},
		"surplus bytes":            {reply: ok + "Content-Length: 2\r\n\r\n{}s3cret", body: "{}"},
		"at the limit":             {reply: ok + "\r\n" + full, body: full},
		"over the limit":           {reply: ok + "\r\n" + full + "x", cause: "over the limit"},
		"announced over the limit": {reply: ok + "Content-Length: 99999999999\r\n\r\n" + full + "x", cause: "over the limit"},
		"endless headers":          {reply: ok + strings.Repeat("A: s3cret\r\n", maxHeaderBytes), cause: ": check"},
		"cut between chunks":       {reply: ok + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n", cause: "cut short"},
		"garbled header":           {reply: ok + "s3cret\r\n\r\n", cause: "not valid HTTP"},
		"garbled gzip":             {reply: ok + "Content-Encoding: gzip\r\n\r\ns3cret s3cret", cause: "not valid HTTP"},
		"no reply":                 {cause: "hung up without a reply"},
		"forbidden":                {reply: "HTTP/1.1 403 s3cret\r\n\r\n", cause: "HTTP status 403: check the bearer token"},
		"not found":                {reply: "HTTP/1.1 404 s3cret\r\n\r\n", cause: "check the port and path"},
	} {
		t.Run(name, func(t *testing.T) {
			client, _, _ := serve(t, verbatim(test.reply))
			for range 2 {
				reply, err := client.Get(t.Context(), "/", "")
				body := reply.Body
				if string(body) != test.body || (err == nil) != (test.cause == "") ||
					err != nil && (!strings.Contains(err.Error(), test.cause) || strings.Contains(err.Error(), "s3cret")) {
					t.Fatalf("got %.20q, %v; want %.20q, %q", body, err, test.body, test.cause)
				}
			}
		})
	}
}

func TestFetchEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client, _, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := client.Get(ctx, "/", ""); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestRepliesAreChargedAsTheyArrive(t *testing.T) {
	client, _, _ := serve(t, verbatim("HTTP/1.1 200 OK\r\n\r\n"+strings.Repeat("x", 3000)))
	quota := fair.NewQuota(fair.Limits{InAll: 9000, PerNamespace: 4000, What: "bytes"})
	first, second := quota.Open("a", 0), quota.Open("a", 0)
	if _, err := client.Charging(first).Get(t.Context(), "/", ""); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Charging(second).Get(t.Context(), "/", ""); err == nil || !strings.Contains(err.Error(), "limit of 4000 bytes") {
		t.Errorf("got %v", err)
	}
}
