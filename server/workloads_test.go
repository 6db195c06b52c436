package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/server"
)

func writeWorkloadsFile(t *testing.T, triggers ...string) string {
	t.Helper()
	content := "workloads:\n"
	for i, keys := range triggers {
		content += fmt.Sprintf("- {namespace: ml, name: worker-%d, trigger: {queueSource: redis, redisQueue: jobs, queueTarget: 2, %s}}\n", i, keys)
	}
	path := filepath.Join(t.TempDir(), "workloads.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWorkloadsFilePublishesDesiredReplicas(t *testing.T) {
	redis := redistest.Start(t)
	s := servertest.Start(t, server.Options{Workloads: writeWorkloadsFile(t, fmt.Sprintf("redisURL: %q, activationQueueDepth: 4", redis.Addr))})
	await := func(waiting, desired string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			_, body := s.Get("/metrics")
			for name, want := range map[string]string{"queue_waiting": waiting, "desired_replicas": desired} {
				got := "absent"
				if match := regexp.MustCompile(`inferscale_` + name + `\{name="worker-0",.*\} (.*)`).FindStringSubmatch(body); match != nil {
					got = match[1]
				}
				if got != want {
					return fmt.Errorf("%s is %s, want %s", name, got, want)
				}
			}
			return nil
		})
	}
	push := func() {
		t.Helper()
		if err := redis.Client().RPush(t.Context(), "jobs", 1, 2, 3).Err(); err != nil {
			t.Fatal(err)
		}
	}
	await("0", "0")
	push()
	await("3", "0")
	push()
	await("6", "3")
	redis.Stop()
	await("absent", "absent")
}

func TestWorkloadsFileThatCannotBeServedStopsTheStart(t *testing.T) {
	redis := fmt.Sprintf("redisURL: %q", redistest.StartEmbedded(t).Addr)
	for want, path := range map[string]string{
		"no such file":               filepath.Join(t.TempDir(), "absent.yaml"),
		"workloads.yaml:2: redisURL": writeWorkloadsFile(t, "redisLayout: list"),
		"workloads.yaml:2: invalid trigger metadata: protectBusyPods: needs Kubernetes access": writeWorkloadsFile(t,
			redis+", redisLayout: stream, redisGroup: workers, protectBusyPods: true"),
		"workloads.yaml:3: inferscale has reached its limit of 1 triggers": writeWorkloadsFile(t, redis, redis),
	} {
		_, err := server.New(server.Options{GRPCAddress: "127.0.0.1:0", HTTPAddress: "127.0.0.1:0", Workloads: path, MaxTriggers: 1})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
