package keda

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// TestInertKeysAreKEDAs compares the table with the schema that KEDA generates from its scalers' source.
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
			Parameters []struct{ Name string }
		}
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatal(err)
	}
	known := map[string][]string{}
	for _, scaler := range schema.Scalers {
		for _, parameter := range scaler.Parameters {
			known[scaler.Type] = append(known[scaler.Type], parameter.Name)
		}
	}
	for _, kinds := range targetKeys {
		for _, kind := range kinds {
			for _, key := range inertKeys(setup.KEDATrigger{Type: kind}) {
				if !slices.Contains(known[kind], key) {
					t.Errorf("KEDA's %s trigger has no key %s", kind, key)
				}
			}
		}
	}
}
