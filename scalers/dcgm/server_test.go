package dcgm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/server"
)

func TestPreallocatedMemoryIsMutedAndAllowsZero(t *testing.T) {
	exporter := sourcetest.Serve(t, `DCGM_FI_DEV_FB_USED{UUID="a",namespace="test",pod="llama-0"} 90
DCGM_FI_DEV_FB_FREE{UUID="a",namespace="test",pod="llama-0"} 10
`)
	const requests = `{"test/llama":{"Concurrency":%d,"RequestCount":1}}`
	interceptor := sourcetest.Serve(t, fmt.Sprintf(requests, 1))
	s := servertest.Start(t, server.Options{})
	ref := servertest.Ref("llama", "queueSource", "gateway", "queueTarget", "1", "scaleDownCooldown", "0", "startupTime", "0",
		"latencyWindow", "100ms",
		"gatewayKind", "keda-http", "gatewayAddresses", interceptor.Address, "gatewayRoute", "llama",
		"gpuMemorySource", "dcgm", "dcgmAddresses", exporter.Address, "dcgmPodPrefix", "llama-")
	testkit.Eventually(t, func() error {
		if replicas, _, err := s.Ask(ref); replicas != 1 || !strings.Contains(s.LogText(), "gpuMemory is muted") {
			return errors.Join(errors.New("the step for memory has not been taken back"), err)
		}
		return nil
	})
	interceptor.Reply(fmt.Sprintf(requests, 0))
	s.Await(ref, 0, false)
}
