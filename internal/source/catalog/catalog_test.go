package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEverySourceRunsTheConformanceSuite(t *testing.T) {
	for _, kind := range Kinds() {
		path := filepath.Join("scalers", string(kind.Name), "conformance_test.go")
		text, err := os.ReadFile(filepath.Join("../../..", path))
		if err != nil || !strings.Contains(string(text), "conformance.Run(") {
			t.Errorf("the %s source has no conformance test: call conformance.Run in %s", kind.Name, path)
		}
	}
}
