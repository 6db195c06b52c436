package trigger

import "testing"

func TestDCGMKeys(t *testing.T) {
	type keys = map[string]string
	checkSourceKeys(t, keys{"queueSource": "pods", "podServer": "vllm", "queueTarget": "5", "gpuMemorySource": "DCGM", "dcgmAddresses": "a, b:9400"},
		[]sourceKeyCase{
			{},
			{keys{"dcgmPodPrefix": "Worker-*"}, "", ""},
			{keys{"dcgmPodPrefix": "inference/worker-"}, "dcgmPodPrefix", "no namespace"},
			{keys{"dcgmAddresses": ""}, "dcgmAddresses", "headless Service"},
			{keys{"dcgmAddresses": "http://a:9400/metrics"}, "dcgmAddresses", "no scheme"},
			{keys{"gpuMemorySource": ""}, "dcgmAddresses", "gpuMemorySource"},
		})
}
