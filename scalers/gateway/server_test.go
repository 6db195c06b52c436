package gateway_test

import (
	"fmt"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/server"
)

func interceptorReply(concurrency, requests int) string {
	return fmt.Sprintf(`{"test/llama":{"Concurrency":%d,"RequestCount":%d}}`, concurrency, requests)
}

func trigger(address string, more ...string) []string {
	return append([]string{
		"queueSource", "gateway", "queueTarget", "4", "gatewayKind", "keda-http", "gatewayAddresses", address, "gatewayRoute", "llama",
	}, more...)
}

func TestRequestTurnedAwayAtZeroWakes(t *testing.T) {
	interceptor, s := sourcetest.Serve(t, interceptorReply(0, 10)), servertest.Start(t, server.Options{})
	ref := servertest.Ref("llama", trigger(interceptor.Address)...)
	s.Await(ref, 0, false)
	interceptor.Reply(interceptorReply(0, 11))
	s.Await(ref, 1, true)
}

func TestRequestsInsidePodsCountOnce(t *testing.T) {
	interceptor := sourcetest.Serve(t, interceptorReply(12, 50))
	pod := sourcetest.Serve(t, "vllm:num_requests_waiting 8\nvllm:num_requests_running 4\nvllm:request_success_total 38\n")
	s := servertest.Start(t, server.Options{})
	s.Await(servertest.Ref("llama", trigger(interceptor.Address,
		"queueSource", "gateway,pods", "podServer", "vllm", "podAddresses", pod.Address)...), 3, true)
}
