package kube

import (
	"testing"

	"github.com/inferscale/inferscale/internal/source/catalog"
)

func TestRunningShareFollowsTheScalingStrategy(t *testing.T) {
	for given, want := range map[strategy]float64{
		{}: 1, {"default", "0.5"}: 1, {"accurate", ""}: 0, {"eager", ""}: 0,
		{"custom", "0.5"}: 0.5, {"custom", "0"}: 0, {"custom", "half"}: 1, {"custom", "NaN"}: 1,
	} {
		if got := given.runningShare(); got != want {
			t.Errorf("%+v gives %g, want %g", given, got, want)
		}
	}
}

func TestFingerprintIgnoresWhatKEDALooksUp(t *testing.T) {
	fingerprint := publicKeysOf(catalog.Schema()).fingerprint
	manifest := fingerprint(map[string]string{"redisQueue": "a", "redisURLFromEnv": "URL", "scalerAddress": "inferscale:6000"})
	if manifest != fingerprint(map[string]string{"redisQueue": "a"}) {
		t.Error("a trigger's public keys do not match its manifest")
	}
	if manifest == fingerprint(map[string]string{"redisQueue": "b"}) {
		t.Error("triggers of different queues match")
	}
}
