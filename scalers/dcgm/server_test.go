package dcgm_test

import (
	"fmt"
	"testing"

	"github.com/inferscale/inferscale/internal/servertest"
	"github.com/inferscale/inferscale/internal/sourcetest"
	"github.com/inferscale/inferscale/server"
)

func TestPreallocatedMemoryDoesNotKeepAnIdleWorkload(t *testing.T) {
	exporter := sourcetest.Serve(t, `DCGM_FI_DEV_FB_USED{UUID="a",namespace="test",pod="llama-0"} 90
DCGM_FI_DEV_FB_FREE{UUID="a",namespace="test",pod="llama-0"} 10
`)
	const requests = `{"test/llama":{"Concurrency":%d,"RequestCount":1}}`
	interceptor := sourcetest.Serve(t, fmt.Sprintf(requests, 1))
	s := servertest.Start(t, server.Options{})
	ref := servertest.Ref("llama", "queueSource", "gateway", "queueTarget", "1", "scaleDownCooldown", "0", "startupTime", "0",
		"gatewayKind", "keda-http", "gatewayAddresses", interceptor.Address, "gatewayRoute", "llama",
		"gpuMemorySource", "dcgm", "dcgmAddresses", exporter.Address, "dcgmPodPrefix", "llama-")
	s.Await(ref, 2, true) // One for the request, and a step for the memory.
	interceptor.Reply(fmt.Sprintf(requests, 0))
	s.Await(ref, 0, false)
}
