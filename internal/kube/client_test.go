package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/signal"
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

func hang(r *http.Request) (int, string) {
	<-r.Context().Done()
	return http.StatusOK, ""
}

func reply(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}
}

func podJSON(name string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":%[1]q,"resourceVersion":"2"}}`, name)
}

func ownerJSON(reason string) string {
	return fmt.Sprintf(`{"metadata":{"name":"worker","resourceVersion":"2"},"spec":{"scaleTargetRef":{"name":"worker"}},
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
			return reply(code, body), r.Context().Err()
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Query().Has("watch") {
		reader, writer := io.Pipe()
		s.watches[resource] = writer
		context.AfterFunc(r.Context(), func() { writer.Close() })
		return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
	}
	var items []string
	switch resource {
	case "v1":
		return reply(http.StatusOK, `{"resources":[{"name":"deployments/status","kind":"Deployment"},{"name":"deployments","kind":"Deployment"}]}`), nil
	case "scale":
		return reply(http.StatusOK, fmt.Sprintf(`{"spec":{"replicas":%d},"status":{"selector":"app=worker"}}`, s.replicas)), nil
	case "scaledobjects":
		items = []string{ownerJSON("ScalerNotActive")}
	case "pods":
		for _, name := range s.pods {
			items = append(items, podJSON(name))
		}
	}
	return reply(http.StatusOK, `{"metadata":{"resourceVersion":"1"},"items":[`+strings.Join(items, ",")+`]}`), nil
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
		client, err := New(&rest.Config{Host: "http://127.0.0.1:1"}, zap.New(core))
		if err != nil {
			t.Fatal(err)
		}
		client.api.http.Transport = server
		defer client.Close()
		test(t, server, client, logs)
	})
}

func worker() Ref { return Ref{Namespace: "ml", Name: "worker"} }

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

func TestWantedFollowsHintsAtOnce(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		// With this many targets, routine reads are minutes apart.
		c.targetCount.Add(5000)
		time.Sleep(20 * time.Minute)

		// KEDA wakes the target, but a quota refuses its pod.
		s.send("scaledobjects", "MODIFIED", ownerJSON("ScalerActive"))
		synctest.Wait()
		w.Fleet(t.Context())
		time.Sleep(time.Second / 2)
		s.change(func() { s.replicas = 1 })
		time.Sleep(time.Second)
		expectKnown(t, w, 1, 0)

		time.Sleep(20 * time.Minute)
		s.change(func() { s.replicas = 2 })
		s.send("pods", "ADDED", podJSON("a"))
		time.Sleep(time.Second / 2)
		expectKnown(t, w, 2, 1)
	})
}

func TestRoutineReadsStayWithinTheirBudget(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		for i := range 500 {
			expectKnown(t, c.Follow(Ref{Namespace: "ml", Target: &ScaleTarget{Name: fmt.Sprint("worker-", i)}}), 0, 0)
		}
		time.Sleep(time.Minute)
		before := s.count("scale")
		time.Sleep(time.Minute)
		if reads := s.count("scale") - before; reads < 500 || reads > 60*routineReadsPerSecond {
			t.Errorf("%d reads of /scale in a minute, want each target once and at most %d a second", reads, routineReadsPerSecond)
		}
	})
}

func TestBrokenWatchStartsOver(t *testing.T) {
	for name, event := range map[string][2]string{
		"expired":   {"ERROR", `{"code":410,"message":"BODY"}`},
		"malformed": {"ADDED", `{"metadata":"BODY"}`},
		"oversized": {"ADDED", `"` + strings.Repeat("x", maxEventBytes) + `"`},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
				s.replicas, s.pods = 2, []string{"a", "b"}
				w := c.Follow(worker())
				expectKnown(t, w, 2, 2)
				time.Sleep(time.Second)

				s.change(func() { s.replicas, s.pods = 1, []string{"b"} })
				s.send("pods", event[0], event[1])
				time.Sleep(settleTime + time.Millisecond)
				expectUnknown(t, w, "cannot list and watch pods in namespace ml")
				time.Sleep(time.Second)
				expectKnown(t, w, 1, 1)
			})
		})
	}
}

func TestFaultsAreUnknownAndRecover(t *testing.T) {
	on := func(resource string, code int, body string) fault {
		return func(r *http.Request) (int, string) {
			if path.Base(r.URL.Path) != resource {
				return 0, ""
			}
			return code, body
		}
	}
	for cause, fault := range map[string]fault{
		"rejects inferscale's credentials": on("scaledobjects", http.StatusUnauthorized, "BODY"),
		"that its CRD is installed":        on("scaledobjects", http.StatusNotFound, "BODY"),
		"may not list and watch pods":      on("pods", http.StatusForbidden, "BODY"),
		"may not get deployments/scale":    on("scale", http.StatusForbidden, "BODY"),
		"answered 429":                     on("scale", http.StatusTooManyRequests, "BODY"),
		"answered 302":                     on("scale", http.StatusFound, "BODY"),
		"cut short, malformed":             on("pods", http.StatusOK, "<html>BODY"),
		"internal error": func(r *http.Request) (int, string) {
			if path.Base(r.URL.Path) == "scale" {
				panic("BODY")
			}
			return 0, ""
		},
	} {
		t.Run(cause, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
				s.replicas, s.fault = 3, fault
				w := c.Follow(worker())
				expectUnknown(t, w, cause)
				time.Sleep(time.Minute)
				s.change(func() { s.fault = nil })
				for range 30 {
					time.Sleep(time.Second)
					w.Fleet(t.Context())
				}
				expectKnown(t, w, 3, 0)
			})
		})
	}
}

func TestHungServerIsNoticedWithinSecondsAndLoggedOnce(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, logs *observer.ObservedLogs) {
		s.replicas = 3
		w := c.Follow(worker())
		expectKnown(t, w, 3, 0)
		s.change(func() { s.fault = hang })
		time.Sleep(8 * time.Second)
		expectUnknown(t, w, "no answer in time")
		time.Sleep(time.Hour)
		expectUnknown(t, w, "no answer in time")

		s.change(func() { s.fault = nil })
		time.Sleep(10 * time.Second)
		expectKnown(t, w, 3, 0)
		if logs.Len() != 2 {
			t.Errorf("logged %v, want one line for the loss and one for the return", logs.All())
		}
	})
}

func TestOnlyTheFirstFleetWaits(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.fault = hang
		began, w := time.Now(), c.Follow(worker())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.Fleet(ctx)
		expectUnknown(t, w, "still waiting")
		if waited := time.Since(began); waited != time.Second {
			t.Errorf("waited %s, want the first call's deadline of 1s", waited)
		}
	})
}

func TestBadNamesReachNoRequest(t *testing.T) {
	for cause, ref := range map[string]Ref{
		"the namespace is not":       {Namespace: "ml/pods", Name: "worker"},
		"the name is not":            {Namespace: "ml", Name: "a,b"},
		"target's name is not":       {Namespace: "ml", Target: &ScaleTarget{Name: ".."}},
		"target's kind is not":       {Namespace: "ml", Target: &ScaleTarget{Kind: "a b", Name: "worker"}},
		"target's apiVersion is not": {Namespace: "ml", Target: &ScaleTarget{APIVersion: "apps/v1/more", Name: "worker"}},
	} {
		withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
			w := c.Follow(ref)
			defer w.Close()
			expectUnknown(t, w, cause)
			if w.Mark(t.Context(), nil) == nil {
				t.Error("Mark succeeded")
			}
			if s.count("v1")+s.count("scale")+s.count("pods")+s.count("scaledobjects") > 0 {
				t.Errorf("%+v was looked up", ref)
			}
		})
	}
}

func TestClosedWorkloadsCostNothing(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		w.Close()
		s.change(func() { clear(s.requests) })
		expectUnknown(t, w, "no longer followed")
		time.Sleep(time.Hour)
		s.change(func() {
			if len(s.requests) > 0 {
				t.Errorf("requests after Close: %v", s.requests)
			}
		})
	})
}

func TestLoadConfig(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	file := filepath.Join(t.TempDir(), "kubeconfig")
	for path, want := range map[string]string{"": "--kubeconfig", file: "no such file"} {
		if _, err := LoadConfig(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("LoadConfig(%q) gives %v, want an error with %q", path, err, want)
		}
	}
	text := `{"apiVersion":"v1","kind":"Config","current-context":"a","contexts":[{"name":"a","context":{"cluster":"a"}}],
		"clusters":[{"name":"a","cluster":{"server":"https://127.0.0.1:6443"}}]}`
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if config, err := LoadConfig(file); err != nil || config.Host != "https://127.0.0.1:6443" {
		t.Errorf("got %v and %v, want the file's server", config, err)
	}
}
