package dcgm

import (
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/scalers/pods"
	"github.com/inferscale/inferscale/scalers/redis"
)

var schema = source.SchemaOf(Kind(), pods.Kind(), redis.Kind())

func TestDCGMKeys(t *testing.T) {
	type keys = map[string]string
	sourcetest.CheckKeys(t, schema, keys{"queueSource": "pods", "podServer": "vllm", "queueTarget": "5", "gpuMemorySource": "DCGM", "dcgmAddresses": "a, b:9400"},
		[]sourcetest.KeyCase{
			{},
			{Changes: keys{"dcgmPodPrefix": "Worker-*"}},
			{Changes: keys{"dcgmPodPrefix": "inference/worker-"}, Key: "dcgmPodPrefix", Fix: "no namespace"},
			{Changes: keys{"dcgmServerName": "a"}, Key: "dcgmServerName", Fix: "set dcgmTLS to true"},
			{Changes: keys{"dcgmAddresses": ""}, Key: "dcgmAddresses", Fix: "headless Service"},
			{Changes: keys{"dcgmAddresses": "http://a:9400/metrics"}, Key: "dcgmAddresses", Fix: "no scheme"},
			{Changes: keys{"gpuMemorySource": ""}, Key: "dcgmAddresses", Fix: "gpuMemorySource"},
		})
}
