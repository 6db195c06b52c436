package server_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/server"
)

func TestMetricsCountCallsAndSourceErrors(t *testing.T) {
	s := servertest.Start(t, server.Options{})
	s.AwaitError(servertest.Ref("down", "queueSource", "redis", "redisURL", testkit.FreeAddress(t), "redisQueue", "jobs", "queueTarget", "1"), "refused")
	code, body := s.Get("/metrics")
	for _, want := range []string{
		`inferscale_source_errors_total\{source="redis"\} [1-9]`,
		`inferscale_source_read_duration_seconds_count\{source="redis"\} [1-9]`,
		`grpc_server_handled_total\{grpc_code="Unavailable",grpc_method="GetMetrics",.*\} [1-9]`,
		`inferscale_triggers 1\n`,
	} {
		if code != http.StatusOK || !regexp.MustCompile(want).MatchString(body) {
			t.Errorf("status %d, and no %s in:\n%s", code, want, body)
		}
	}
}
