package kedaapi_test

import (
	"testing"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

func TestFindPause(t *testing.T) {
	const prefix = "autoscaling.keda.sh/"
	type annotations = map[string]string
	for _, test := range []struct {
		given annotations
		want  string
		stops bool
	}{
		{nil, "", false},
		{annotations{prefix + "paused": "false"}, "", false},
		{annotations{prefix + "paused": "perhaps"}, prefix + "paused", true},
		{annotations{prefix + "paused-replicas": "0"}, prefix + "paused-replicas", true},
		{annotations{prefix + "paused-scale-in": "true"}, prefix + "paused-scale-in", false},
		{annotations{prefix + "paused-scale-in": "true", prefix + "paused": "true"}, prefix + "paused", true},
		{annotations{kedaapi.ForceActivation: "True", kedaapi.KeptAwakeBy: "a:6000"}, "", false},
		{annotations{kedaapi.ForceActivation: "true", kedaapi.KeptAwakeBy: "a:6000"}, kedaapi.ForceActivation, false},
	} {
		pause, found := kedaapi.FindPause(test.given)
		if pause.Annotation != test.want || found != (test.want != "") || pause.StopsKEDA != test.stops {
			t.Errorf("%v: got %+v, %t", test.given, pause, found)
		}
	}
}

func TestAShareOfAGPUIsNotCounted(t *testing.T) {
	for resource, want := range map[string]struct{ isGPU, counts bool }{
		"nvidia.com/gpu":        {true, true},
		"nvidia.com/mig-1g.5gb": {true, true},
		"google.com/tpu":        {true, true},
		"nvidia.com/gpumem":     {true, false},
		"aliyun.com/gpu-mem":    {true, false},
		"memory":                {false, false},
	} {
		if isGPU, counts := kedaapi.IsGPU(resource), kedaapi.CountsGPUs(resource); isGPU != want.isGPU || counts != want.counts {
			t.Errorf("%s: is a GPU: %t, counts GPUs: %t", resource, isGPU, counts)
		}
	}
}

func TestRunningShareFollowsTheScalingStrategy(t *testing.T) {
	for given, want := range map[[2]string]float64{
		{}: 1, {"default", "0.5"}: 1, {"accurate", ""}: 0, {"eager", ""}: 0,
		{"custom", "0.5"}: 0.5, {"custom", "0"}: 0, {"custom", "half"}: 1, {"custom", "NaN"}: 1,
	} {
		strategy := kedaapi.Strategy{Strategy: given[0], RunningPercentage: given[1]}
		if got := strategy.RunningShare(); got != want {
			t.Errorf("%+v gives %g, want %g", given, got, want)
		}
	}
}
