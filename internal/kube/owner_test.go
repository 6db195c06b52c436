package kube

import (
	"testing"

	"github.com/inferscale/inferscale/internal/source/catalog"
)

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
