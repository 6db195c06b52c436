// Package sourcetest drives a source's reader in tests, against servers on loopback.
package sourcetest

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Planted stands for a secret, or the text of a reply. A Driver fails its test if a sample shows it.
const Planted = "planted-s3cret"

// Namespace is the one that a trigger is in, unless it is opened with OpenIn.
const Namespace = "inference"

// Env can reach this machine only.
func Env(t testing.TB) source.Env {
	return source.Env{Network: testkit.Loopback(t), Interval: time.Second}
}

// NamedEnv resolves every name by calling lookup, and can reach this machine only.
func NamedEnv(t testing.TB, lookup func() ([]netip.Addr, error)) source.Env {
	network := testkit.Network{Lookup: func(context.Context, string) ([]netip.Addr, error) { return lookup() }}
	return source.Env{Network: network.Guard(t), Interval: time.Second}
}

// Patient returns options that outwait a loaded machine, so that each read sees its own fetch.
func Patient(name trigger.Source) poll.Options {
	return poll.Options{Source: name, Timeout: time.Minute, MaxWait: time.Minute, AtOnce: 256, AtOncePerNamespace: 64}
}

// Driver reads one trigger on a clock of its own.
type Driver struct {
	// Request is sent with each read. It starts without Kubernetes access.
	Request source.Request
	Config  *trigger.Config

	t      testing.TB
	reader source.Reader
}

// Open takes the trigger's keys and values in turn; of two for one key, the later wins.
func Open(t testing.TB, schema trigger.Schema, provider source.Provider, pairs ...string) *Driver {
	t.Helper()
	return OpenIn(t, Namespace, schema, provider, pairs...)
}

// OpenIn is Open for a trigger in any namespace.
func OpenIn(t testing.TB, namespace string, schema trigger.Schema, provider source.Provider, pairs ...string) *Driver {
	t.Helper()
	metadata := make(map[string]string)
	for i := 0; i+1 < len(pairs); i += 2 {
		metadata[pairs[i]] = pairs[i+1]
	}
	config, err := schema.Parse(metadata)
	if err != nil {
		t.Fatal(err)
	}
	reader := provider.Open(namespace, config)
	t.Cleanup(reader.Close)
	fleet := signal.Fleet{Status: signal.Nothing("no Kubernetes access")}
	return &Driver{Request: source.Request{Now: time.Unix(1e9, 0), Fleet: fleet}, Config: config, t: t, reader: reader}
}

// After moves the clock and reads.
func (d *Driver) After(step time.Duration) source.Sample {
	d.t.Helper()
	d.Request.Now = d.Request.Now.Add(step)
	ctx, cancel := context.WithTimeout(d.t.Context(), time.Minute)
	defer cancel()
	return d.read(ctx)
}

// Glance reads with a deadline that has passed, so it starts fetches and waits for none.
func (d *Driver) Glance() source.Sample {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 0)
	defer cancel()
	return d.read(ctx)
}

func (d *Driver) read(ctx context.Context) source.Sample {
	d.t.Helper()
	sample := d.reader.Read(ctx, d.Request)
	if text := fmt.Sprintf("%+v", sample); strings.Contains(text, Planted) {
		d.t.Errorf("the sample shows a secret: %s", text)
	}
	return sample
}

// Until reads, a step apart on the driver's clock, until a sample is accepted.
func (d *Driver) Until(step time.Duration, accept func(source.Sample) bool) (sample source.Sample) {
	d.t.Helper()
	testkit.Eventually(d.t, func() error {
		sample = d.After(step)
		if !accept(sample) {
			return fmt.Errorf("gave up at %+v", sample)
		}
		return nil
	})
	return sample
}

// Ready is a fleet of ready pods.
func Ready(names ...string) signal.Fleet {
	fleet := signal.Fleet{Status: signal.OK(), Wanted: len(names), Ready: len(names), Pods: []signal.Pod{}}
	for _, name := range names {
		fleet.Pods = append(fleet.Pods, signal.Pod{Name: name, Phase: signal.PodReady})
	}
	return fleet
}

// Server is an HTTP server whose replies a test can change.
type Server struct {
	// Address is host:port.
	Address  string
	Requests atomic.Int64

	mu      sync.Mutex
	handler http.HandlerFunc
}

// Serve starts a server that answers every request with the body.
func Serve(t testing.TB, body string) *Server {
	s := new(Server)
	s.Reply(body)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		s.mu.Lock()
		handler := s.handler
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.Address = server.Listener.Addr().String()
	return s
}

// Reply answers later requests with the body.
func (s *Server) Reply(body string) { s.Handle(Status(http.StatusOK, body)) }

// Handle passes later requests to the handler.
func (s *Server) Handle(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Status answers with a status and a body.
func Status(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

// Bearer passes on the requests that carry the token, and refuses the others.
func Bearer(token string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, Planted, http.StatusUnauthorized)
			return
		}
		handler(w, r)
	}
}

// Hang answers nothing until the client gives up.
func Hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // The server notices a lost client only after the body.
	<-r.Context().Done()
}

// Faults lists, by name, broken replies that end at once.
func Faults() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"denied":     Status(http.StatusUnauthorized, Planted),
		"overloaded": Status(http.StatusServiceUnavailable, Planted),
		"empty":      Status(http.StatusOK, ""),
		"html":       Status(http.StatusOK, "<html>"+Planted+"</html>\n"),
		"other json": Status(http.StatusOK, `{"`+Planted+`":"`+Planted+`"}`),
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/"+Planted, http.StatusFound)
		},
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, Planted+" 1\n")
		},
		"not http": func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, Planted+"\r\n\r\n")
				_ = conn.Close()
			}
		},
		"endless once decompressed": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			lines := strings.Repeat("#"+strings.Repeat(" ", 1000)+"\n", 1000)
			for {
				if _, err := io.WriteString(compressed, lines); err != nil {
					return
				}
			}
		},
	}
}

// Expect checks a reading's state, whether it is a lower bound, and a part of its cause.
func Expect(t testing.TB, got signal.Status, want signal.Status) {
	t.Helper()
	if got.State != want.State || got.Partial != want.Partial || !strings.Contains(got.Cause, want.Cause) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
