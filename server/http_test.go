package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/metrics"
)

// pipeListener's connections have no buffer, so a client that does not read stalls the server at once.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// request returns once the server can get no further with it.
func (l pipeListener) request(t *testing.T, path, encoding string) net.Conn {
	t.Helper()
	client, accepted := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	l <- accepted
	_, err := fmt.Fprintf(client, "GET %s HTTP/1.1\r\nHost: test\r\nAccept-Encoding: %s\r\n\r\n", path, encoding)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return client
}

func readsWholeReply(client net.Conn) bool {
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

func serveOnPipes(t *testing.T) pipeListener {
	t.Helper()
	registry := workloadtest.New(t, time.Hour)
	registry.Set("load", workloadtest.Healthy(30, 10))
	// Enough that even a compressed reply overflows net/http's own buffers.
	for i := range 200 {
		registry.Call(workloadtest.Ref(fmt.Sprintf("team/model-%d", i), "load"))
	}
	scaler := &Server{log: zap.NewNop(), metrics: metrics.New(), registry: registry.Registry}
	httpServer, listener := scaler.newHTTPServer(), make(pipeListener)
	go func() { _ = httpServer.Serve(listener) }()
	t.Cleanup(func() { _ = httpServer.Close() })
	return listener
}

func TestStalledReadersBlockNobodyAndAreCutOff(t *testing.T) {
	for name, c := range map[string]struct{ path, encoding string }{
		"metrics":            {"/metrics", "identity"},
		"compressed metrics": {"/metrics", "gzip"},
		"status page":        {"/", "identity"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener := serveOnPipes(t)
				start := time.Now()
				stalled := make([]net.Conn, 32)
				for i := range stalled {
					stalled[i] = listener.request(t, c.path, c.encoding)
				}
				if !readsWholeReply(listener.request(t, c.path, c.encoding)) || !time.Now().Equal(start) {
					t.Fatal("a reader was not served until the stalled ones timed out")
				}
				time.Sleep(httpWriteTimeout + time.Second)
				if slices.ContainsFunc(stalled, readsWholeReply) {
					t.Error("a stalled reader's reply was kept beyond the timeout")
				}
			})
		})
	}
}
