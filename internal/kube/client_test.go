package kube

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
)

func TestWantedFollowsHintsAtOnce(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		// With this many targets, routine reads are minutes apart.
		c.targetCount.Add(5000)
		w.target.pods.targetCount.Add(5000)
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
		s.replicas = 1
		for i := range 500 {
			expectKnown(t, c.Follow(deployment("ml", i)), 1, 0)
		}
		time.Sleep(time.Minute)
		before := s.count("scale")
		time.Sleep(time.Minute)
		if reads := s.count("scale") - before; reads < 500 || reads > 60*routineReadsPerSecond {
			t.Errorf("%d reads of /scale in a minute, want each target once and at most %d a second", reads, routineReadsPerSecond)
		}
	})
}

func TestATargetAtZeroIsSeldomReadAndShowsAPodAtOnce(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		var notices atomic.Int64
		w.OnChange(func() { notices.Add(1) })
		time.Sleep(10 * time.Minute)
		if reads := s.count("scale"); reads < 7 || reads > 11 || notices.Load() > 0 {
			t.Errorf("%d reads of /scale in 10 minutes, want one in 60 to 90 s; %d notices", reads, notices.Load())
		}
		s.send("pods", "ADDED", podJSON("a"))
		synctest.Wait()
		w.OnChange(func() { notices.Add(1) })
		if notices.Load() != 2 {
			t.Errorf("%d notices, want one as the pod came and one for asking after that", notices.Load())
		}
	})
}

func TestKEDAsActingIsNoticedWithoutARead(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		var notices atomic.Int64
		w.OnChange(func() { notices.Add(1) })
		for want, reason := range []string{"ScalerNotActive", "ScalerActive"} {
			s.send("scaledobjects", "MODIFIED", ownerJSON(reason))
			synctest.Wait()
			if notices.Load() != int64(want) {
				t.Errorf("%d notices after %s", notices.Load(), reason)
			}
		}
	})
}

func TestJobsAreKnownAgainAfterABrokenWatch(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		jobs := c.followTarget(targetKey{namespace: "ml", ScaleTarget: kedaapi.ScaleTarget{Name: "worker"}, jobs: true})
		defer jobs.Close()
		time.Sleep(time.Second)
		pod := strings.Replace(podJSON("a"), `"app"`, `"scaledjob.keda.sh/name"`, 1)
		s.send("pods", "ADDED", pod)
		// The pod is missing from the list that follows.
		s.send("pods", "ADDED", `{"metadata":"BODY"}`)
		time.Sleep(time.Minute)
		if fleet, _, err := jobs.current(); err != nil || len(fleet.Pods) != 0 {
			t.Errorf("got %+v, %v", fleet, err)
		}
	})
}

func TestBrokenWatchStartsOver(t *testing.T) {
	for name, event := range map[string][2]string{
		"expired":   {"ERROR", `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410,"message":"BODY"}`},
		"malformed": {"ADDED", `{"metadata":"BODY"}`},
		"oversized": {"ADDED", `"` + strings.Repeat("x", 17<<20) + `"`},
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
	for cause, fault := range map[string]fault{
		"rejects inferscale's credentials": on("scaledobjects", http.StatusUnauthorized, "BODY"),
		"that its CRD is installed":        on("scaledobjects", http.StatusNotFound, "BODY"),
		"may not list and watch pods":      on("pods", http.StatusForbidden, "BODY"),
		"may not get deployments/scale":    on("scale", http.StatusForbidden, "BODY"),
		"answered 429":                     on("scale", http.StatusTooManyRequests, "BODY"),
		"answered 302":                     on("scale", http.StatusFound, "BODY"),
		"cut short, malformed":             on("pods", http.StatusOK, "<html>BODY"),
		"reply was cut short":              on("pods", http.StatusOK, `{"apiVersion":"v1","kind":"Pod"}`),
		"that is not valid":                on("scale", http.StatusOK, `{"status":{"selector":"BODY in"}}`),
		"the connection failed": func(r *http.Request) (int, string) {
			if r.URL.Query().Has("watch") {
				return connectionLost, ""
			}
			return 0, ""
		},
		"a bug in the Kubernetes client": func(r *http.Request) (int, string) {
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

func TestOneFailedHeartbeatKeepsTheWatches(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		w := c.Follow(worker())
		expectKnown(t, w, 0, 0)
		time.Sleep(time.Second)
		requests := s.count("pods")

		s.change(func() { s.fault = on("version", http.StatusBadGateway, "") })
		time.Sleep(heartbeatInterval)
		expectKnown(t, w, 0, 0)

		s.change(func() { s.fault = hangOn("/version") })
		time.Sleep(heartbeatInterval)
		s.change(func() { s.fault = nil })
		// A read of /scale that the outage put off may wait for two polls.
		time.Sleep(heartbeatTimeout + heartbeatInterval + 2*outagePoll)
		expectKnown(t, w, 0, 0)
		if again := s.count("pods") - requests; again > 0 {
			t.Errorf("pods were listed or watched %d more times", again)
		}
	})
}

func TestAWatchThatEndsIsStaleOnlyIfItCannotResume(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.pods = []string{"a"}
		w := c.Follow(worker())
		expectKnown(t, w, 0, 1)
		time.Sleep(time.Minute)
		s.change(func() { s.watches["pods"].Close() })
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			expectKnown(t, w, 0, 1)
		}

		s.change(func() {
			s.fault = hangOn("/pods")
			s.watches["pods"].Close()
		})
		for range 60 {
			time.Sleep(resumeGrace + time.Millisecond)
			expectUnknown(t, w, "")
		}
		if pods := w.Fleet(t.Context()).Pods; len(pods) != 1 {
			t.Errorf("the pods are %v, want the last known one", pods)
		}
	})
}

func TestFleetsAreKnownSoonAfterALongOutage(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.replicas, s.pods = 1, []string{"a"}
		w := c.Follow(worker())
		expectKnown(t, w, 1, 1)
		s.change(func() {
			s.fault = func(*http.Request) (int, string) { return connectionLost, "" }
			for _, watch := range s.watches {
				watch.Close()
			}
		})
		time.Sleep(time.Hour)
		expectUnknown(t, w, "the connection failed")

		s.change(func() { s.fault, s.replicas, s.pods = nil, 2, []string{"b", "c"} })
		time.Sleep(6 * time.Second)
		expectKnown(t, w, 2, 2)
	})
}

func TestPodsFoundByARelistPutTheReplicasInDoubt(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.replicas, s.pods = 1, []string{"a"}
		w := c.Follow(worker())
		expectKnown(t, w, 1, 1)
		time.Sleep(time.Second)
		s.change(func() { s.fault, s.replicas, s.pods = hangOn("/scale"), 2, []string{"a", "b"} })
		s.send("pods", "ERROR", `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410}`)
		time.Sleep(time.Second)
		if fleet := w.Fleet(t.Context()); fleet.State != signal.Unknown || len(fleet.Pods) != 2 {
			t.Errorf("got %+v, want two pods, and the fleet unknown until /scale is read", fleet)
		}
	})
}

func TestLongListsComeInPages(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		for i := range 2*pageSize + 1 {
			s.pods = append(s.pods, fmt.Sprint("pod-", i))
		}
		expectKnown(t, c.Follow(worker()), 0, len(s.pods))
		time.Sleep(time.Second)
		if lists, scales := s.count("pods")-1, s.count("scale"); lists != 3 || scales != 1 {
			t.Errorf("%d pages and %d reads of /scale, want 3 and 1", lists, scales)
		}
	})
}

func TestHangingTargetsLeaveOtherNamespacesAlone(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.replicas = 1
		var slow []*Workload
		for i := range 100 {
			slow = append(slow, c.Follow(deployment("slow", i)))
			expectKnown(t, slow[i], 1, 0)
		}
		var hung atomic.Int64
		s.change(func() {
			s.fault = func(r *http.Request) (int, string) {
				if !strings.Contains(r.URL.Path, "/slow/deployments/") {
					return 0, ""
				}
				hung.Add(1)
				return hang(r)
			}
		})
		time.Sleep(25 * time.Second)
		const limit = "this namespace has reached its limit of 16 Kubernetes requests at once"
		limited := 0
		for _, w := range slow {
			expectUnknown(t, w, "")
			if strings.Contains(w.Fleet(t.Context()).Cause, limit) {
				limited++
			}
		}
		if limited < 100-16 {
			t.Errorf("%d errors name the limit, want all but those of the 16 targets that timed out", limited)
		}

		w := c.Follow(worker())
		for replicas := 1; replicas < 100; replicas++ {
			expectKnown(t, w, replicas, 0)
			s.change(func() { s.replicas++ })
			time.Sleep(8 * time.Second)
		}
		before := hung.Load()
		time.Sleep(10 * time.Minute)
		if reads := hung.Load() - before; reads > 100*5 {
			t.Errorf("%d reads in 10 minutes, want each of 100 targets at most every 2 minutes", reads)
		}

		s.change(func() { s.fault = nil })
		time.Sleep(3 * time.Minute)
		for _, w := range slow {
			expectKnown(t, w, 100, 0)
		}
	})
}

func TestAHangingAPIGroupBlocksNoOther(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.fault = hangOn("slow.example")
		expired, cancel := context.WithCancel(t.Context())
		cancel()
		var slow *Workload
		for i := range 100 {
			slow = c.Follow(Ref{Namespace: "ml", Target: &kedaapi.ScaleTarget{APIVersion: "slow.example/v1", Kind: "Pool", Name: fmt.Sprint("pool-", i)}})
			slow.Fleet(expired)
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if fleet := c.Follow(worker()).Fleet(ctx); fleet.State != signal.Known {
			t.Errorf("a Deployment in the same namespace is %+v", fleet.Status)
		}
		time.Sleep(requestTimeout + time.Second)
		expectUnknown(t, slow, "no answer in time")
	})
}

func TestFirstCallsDoNotPileUp(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.fault = hangOn("/scale")
		var calls sync.WaitGroup
		var returned atomic.Int64
		ctx, cancel := context.WithCancel(t.Context())
		for i := range 1000 {
			calls.Go(func() {
				c.Follow(deployment("ml", i)).Fleet(ctx)
				returned.Add(1)
			})
		}
		synctest.Wait()
		if waiting, reads := 1000-returned.Load(), s.count("scale"); waiting != 256 || reads != 12 {
			t.Errorf("%d calls wait for %d requests, want 256 and 12", waiting, reads)
		}
		cancel()
		calls.Wait()
	})
}

func TestALargeNamespaceDoesNotSlowASmallOne(t *testing.T) {
	if small, large := routineInterval(5000, 10, 2), routineInterval(5000, 4990, 2); small != minRoutine || large != 200*time.Second {
		t.Errorf("routine reads are %s and %s apart, want 5s and 200s", small, large)
	}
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
		"target's name is not":       {Namespace: "ml", Target: &kedaapi.ScaleTarget{Name: ".."}},
		"target's kind is not":       {Namespace: "ml", Target: &kedaapi.ScaleTarget{Kind: "a b", Name: "worker"}},
		"target's apiVersion is not": {Namespace: "ml", Target: &kedaapi.ScaleTarget{APIVersion: "apps/v1/more", Name: "worker"}},
	} {
		withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
			w := c.Follow(ref)
			defer w.Close()
			expectUnknown(t, w, cause)
			if _, err := w.Mark(t.Context(), nil, nil); err == nil {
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
