package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

const planted = "planted-s3cret"

// explained returns the Inspect service's reply as text.
func explained(t *testing.T, s *servertest.Server, ref *externalscaler.ScaledObjectRef) string {
	t.Helper()
	reply, err := inferscalev1.NewInspectClient(s.Conn).GetWorkload(t.Context(),
		&inferscalev1.GetWorkloadRequest{Namespace: ref.GetNamespace(), Name: ref.GetName()})
	if err != nil {
		t.Fatal(err)
	}
	return reply.String()
}

// survives runs one fault against a trigger whose answer is 4 and that has no cooldown to hide behind.
func survives(t *testing.T, s *servertest.Server, ref *externalscaler.ScaledObjectRef, cause string, fail, mend func()) {
	t.Helper()
	s.Await(ref, 4, true)
	fail()
	if failure := s.AwaitError(ref, cause); failure.Code() != codes.Unavailable {
		t.Errorf("got %v", failure)
	}
	for range 10 {
		time.Sleep(servertest.Interval)
		if replicas, _, err := s.Ask(ref); err == nil {
			t.Fatalf("answered %d during the fault", replicas)
		}
	}
	if text := explained(t, s, ref); !strings.Contains(text, cause) {
		t.Errorf("explain lacks %q: %s", cause, text)
	}
	mend()
	s.Await(ref, 4, true)

	log := s.LogText()
	for _, entry := range s.Logs.FilterMessage("answer changed").All() {
		if entry.ContextMap()["replicas"] != int64(4) {
			t.Errorf("the answer moved: %s", log)
		}
	}
	atDefaultLevel := s.Logs.Len() - s.Logs.FilterLevelExact(zap.DebugLevel).Len()
	if atDefaultLevel > 12 || !strings.Contains(log, "no answer") {
		t.Errorf("want the fault logged in a few lines: %s", log)
	}
	_, metrics := s.Get("/metrics")
	_, list := s.Get("/")
	_, page := s.Get("/?namespace=" + ref.GetNamespace() + "&name=" + ref.GetName())
	if text := log + metrics + list + page + explained(t, s, ref); strings.Contains(text, planted) {
		t.Errorf("the secret leaked: %s", text)
	}
}

func TestRedisFaults(t *testing.T) {
	type step func(*testing.T, *redistest.Server)
	do := func(args ...any) step {
		return func(t *testing.T, r *redistest.Server) {
			t.Helper()
			if err := r.Client().Do(t.Context(), args...).Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	call := func(method func(*redistest.Server)) step {
		return func(_ *testing.T, r *redistest.Server) { method(r) }
	}
	for name, c := range map[string]struct {
		cause      string
		fail, mend []step
	}{
		"killed": {"refused", []step{do("SAVE"), call((*redistest.Server).Stop)}, []step{call((*redistest.Server).Restart)}},
		"paused": {"in time", []step{call((*redistest.Server).Pause)}, []step{call((*redistest.Server).Resume)}},
		"password rotated": {
			"password",
			[]step{do("ACL", "SETUSER", "scaler", "resetpass", ">other"), do("CLIENT", "KILL", "USER", "scaler")},
			[]step{do("ACL", "SETUSER", "scaler", ">"+planted)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.StartReal(t, "--user", "scaler", "on", ">"+planted, "~*", "+@all")
			enqueue(t, redis, "jobs", 20)
			all := func(steps []step) func() {
				return func() {
					for _, step := range steps {
						step(t, redis)
					}
				}
			}
			ref := listRef(redis, "jobs", "redisURL", "redis://scaler:"+planted+"@"+redis.Addr, "scaleDownCooldown", "0")
			survives(t, servertest.Start(t, server.Options{}), ref, c.cause, all(c.fail), all(c.mend))
		})
	}
}

func TestARedisThatRestartsEmptyIsHeldForACooldown(t *testing.T) {
	redis, s := redistest.StartReal(t), servertest.Start(t, server.Options{})
	enqueue(t, redis, "jobs", 20)
	ref := listRef(redis, "jobs", "scaleDownCooldown", "1h")
	s.Await(ref, 4, true)
	redis.Stop()
	redis.Restart()
	testkit.Eventually(t, func() error {
		if text := explained(t, s, ref); !strings.Contains(text, "Redis restarted") {
			return errors.New(text)
		}
		return nil
	})
	s.Await(ref, 4, true)
}

// A synthetic page in vLLM's format.
const busyPage = "vllm:num_requests_waiting 12\nvllm:num_requests_running 8\n"

func TestPodFaults(t *testing.T) {
	testkit.Slow(t)
	for name, c := range map[string]struct {
		cause string
		fault http.HandlerFunc
	}{
		"hanging": {"in time", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"trickling": {"in time", func(w http.ResponseWriter, r *http.Request) {
			for ; r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
				_, _ = io.WriteString(w, "#\n")
				_ = http.NewResponseController(w).Flush()
			}
		}},
		"truncated": {"middle of a line", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, busyPage[:len(busyPage)-5]) }},
		"HTML that echoes the token": {"HTML", func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "<html>%s</html>\n", r.Header.Get("Authorization"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var broken atomic.Bool
			pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if broken.Load() {
					c.fault(w, r)
				} else {
					_, _ = io.WriteString(w, busyPage)
				}
			}))
			t.Cleanup(pod.Close)
			ref := servertest.Ref("llm", "queueSource", "pods", "podServer", "vllm", "queueTarget", "5", "scaleDownCooldown", "0",
				"podAddresses", pod.Listener.Addr().String(), "podTokenFromEnv", planted)
			survives(t, servertest.Start(t, server.Options{}), ref, c.cause, func() { broken.Store(true) }, func() { broken.Store(false) })
		})
	}
}

func TestNoTriggerRidesOnAnothersCredentials(t *testing.T) {
	redis := redistest.StartReal(t, "--requirepass", planted)
	s := servertest.Start(t, server.Options{})
	s.Await(listRef(redis, "jobs", "redisPasswordFromEnv", planted), 0, false)
	for _, password := range []string{"", "guess"} {
		if _, _, err := s.Ask(listRef(redis, "jobs", "redisPasswordFromEnv", password)); status.Code(err) != codes.Unavailable {
			t.Errorf("with password %q: %v", password, err)
		}
	}
}
