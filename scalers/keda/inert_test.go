package keda

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// TestInertKeysAreKEDAs compares the tables of keys and defaults with the schema that KEDA generates from its scalers' source.
func TestInertKeysAreKEDAs(t *testing.T) {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/kedacore/keda/v2").Output()
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "schema/generated/scalers-schema.json"))
	if err != nil {
		t.Fatal(err)
	}
	var schema struct {
		Scalers []struct {
			Type       string
			Parameters []struct{ Name, Default string }
		}
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatal(err)
	}
	defaults := map[string]map[string]string{}
	for _, scaler := range schema.Scalers {
		defaults[scaler.Type] = map[string]string{}
		for _, parameter := range scaler.Parameters {
			defaults[scaler.Type][parameter.Name] = cmp.Or(parameter.Default, "0")
		}
	}
	triggers := []setup.KEDATrigger{
		{Type: "redis-streams"},
		{Type: "redis-cluster-streams", Metadata: map[string]string{"consumerGroup": "g"}},
		{Type: "redis-sentinel-streams", Metadata: map[string]string{"consumerGroup": "g", "lagCount": "1"}},
	}
	for _, kinds := range targetKeys {
		for _, kind := range kinds {
			triggers = append(triggers, setup.KEDATrigger{Type: kind})
		}
	}
	for _, held := range triggers {
		keys := inertKeys(held)
		target, activation := defaults[held.Type][keys[0]], defaults[held.Type][keys[1]]
		if target == "" || cmp.Or(defaultTargets[held.Type], target) != target {
			t.Errorf("in KEDA's %s trigger, %s defaults to %q", held.Type, keys[0], target)
		}
		if cmp.Or(defaultActivations[held.Type], "0") != activation {
			t.Errorf("in KEDA's %s trigger, %s defaults to %q", held.Type, keys[1], activation)
		}
	}
}
