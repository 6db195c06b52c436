package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
)

// faultyServer stands for an API server, to inject faults and to run on synctest's clock. The tests
// under test/e2e use a real one. It holds a ScaledObject "worker" and its Deployment.
type faultyServer struct {
	mu       sync.Mutex
	replicas int
	pods     []string
	fault    fault
	watches  map[string]*io.PipeWriter
	requests map[string]int
}

// fault gives the reply to a request, or a code of zero to leave it alone.
type fault func(*http.Request) (code int, body string)

// connectionLost is the code of a fault that gives no reply.
const connectionLost = -1

// on spoils the requests for one resource.
func on(resource string, code int, body string) fault {
	return func(r *http.Request) (int, string) {
		if path.Base(r.URL.Path) != resource {
			return 0, ""
		}
		return code, body
	}
}

// hangOn never answers the requests whose URL holds some text.
func hangOn(text string) fault {
	return func(r *http.Request) (int, string) {
		if !strings.Contains(r.URL.String(), text) {
			return 0, ""
		}
		return hang(r)
	}
}

func hang(r *http.Request) (int, string) {
	<-r.Context().Done()
	return http.StatusOK, ""
}

func reply(code int, body string) *http.Response {
	return stream(code, io.NopCloser(strings.NewReader(body)))
}

func stream(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}

func podJSON(name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod",
		"metadata":{"name":%q,"uid":%[1]q,"resourceVersion":"2","labels":{"app":"worker"}}}`, name)
}

func ownerJSON(reason string) string {
	return fmt.Sprintf(`{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject",
		"metadata":{"name":"worker","resourceVersion":"2"},"spec":{"scaleTargetRef":{"name":"worker"}},
		"status":{"conditions":[{"type":"Active","reason":%q}]}}`, reason)
}

func (s *faultyServer) RoundTrip(r *http.Request) (*http.Response, error) {
	resource := path.Base(r.URL.Path)
	s.mu.Lock()
	s.requests[resource]++
	fault := s.fault
	s.mu.Unlock()
	if fault != nil {
		if code, body := fault(r); code != 0 {
			if err := r.Context().Err(); err != nil {
				return nil, err
			}
			if code == connectionLost {
				return nil, io.EOF
			}
			return reply(code, body), nil
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Query().Has("watch") {
		reader, writer := io.Pipe()
		s.watches[resource] = writer
		context.AfterFunc(r.Context(), func() { writer.Close() })
		return stream(http.StatusOK, reader), nil
	}
	switch resource {
	case "v1":
		return reply(http.StatusOK, `{"resources":[{"name":"deployments/status","kind":"Deployment"},{"name":"deployments","kind":"Deployment"}]}`), nil
	case "scale":
		return reply(http.StatusOK, fmt.Sprintf(`{"spec":{"replicas":%d},"status":{"selector":"app=worker"}}`, s.replicas)), nil
	case "scaledobjects":
		return list(r, "keda.sh/v1alpha1", "ScaledObjectList", []string{ownerJSON("ScalerNotActive")}), nil
	case "scaledjobs":
		return list(r, "keda.sh/v1alpha1", "ScaledJobList", nil), nil
	case "pods":
		var items []string
		for _, name := range s.pods {
			items = append(items, podJSON(name))
		}
		return list(r, "v1", "PodList", items), nil
	}
	return reply(http.StatusOK, "{}"), nil
}

// list serves the page that a request asks for.
func list(r *http.Request, apiVersion, kind string, items []string) *http.Response {
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	items, next := items[from:], ""
	if limit > 0 && len(items) > limit {
		items, next = items[:limit], strconv.Itoa(from+limit)
	}
	return reply(http.StatusOK, fmt.Sprintf(
		`{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"1","continue":%q},"items":[%s]}`,
		apiVersion, kind, next, strings.Join(items, ",")))
}

func (s *faultyServer) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *faultyServer) count(resource string) (count int) {
	s.change(func() { count = s.requests[resource] })
	return count
}

func (s *faultyServer) send(resource, kind, object string) {
	var watch io.Writer
	s.change(func() { watch = s.watches[resource] })
	fmt.Fprintf(watch, `{"type":%q,"object":%s}`, kind, object)
}

// withServer ends only when no goroutine is left, as synctest demands.
func withServer(t *testing.T, test func(*testing.T, *faultyServer, *Client, *observer.ObservedLogs)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := &faultyServer{watches: map[string]*io.PipeWriter{}, requests: map[string]int{}}
		core, logs := observer.New(zap.DebugLevel)
		client, err := New(&rest.Config{Host: "http://127.0.0.1:1", Transport: server}, catalog.Schema(), zap.New(core))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		test(t, server, client, logs)
	})
}

func worker() Ref { return Ref{Namespace: "ml", Name: "worker"} }

func deployment(namespace string, number int) Ref {
	return Ref{Namespace: namespace, Target: &kedaapi.ScaleTarget{Name: fmt.Sprint("worker-", number)}}
}

func expectKnown(t *testing.T, w *Workload, wanted, pods int) {
	t.Helper()
	if fleet := w.Fleet(t.Context()); fleet.State != signal.Known || fleet.Wanted != wanted || len(fleet.Pods) != pods {
		t.Fatalf("got %+v, want %d wanted and %d pods", fleet, wanted, pods)
	}
}

func expectUnknown(t *testing.T, w *Workload, cause string) {
	t.Helper()
	fleet := w.Fleet(t.Context())
	if fleet.State != signal.Unknown || !strings.Contains(fleet.Cause, cause) || strings.Contains(fleet.Cause, "BODY") {
		t.Fatalf("got %+v, want it unknown for %q, with nothing of a response body", fleet.Status, cause)
	}
}
