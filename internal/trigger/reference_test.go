package trigger

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the reference page")

const referencePath = "../../docs/trigger-keys.md"

const referenceIntro = `<!-- Generated from internal/trigger by "make generate". Do not edit. -->

# Trigger keys

These go under a trigger's 'metadata'. Kubernetes wants every value as a string, so quote numbers.

- Spaces around a value and the letter case of a choice do not matter.
- A duration needs a unit ('30s', '5m'). A share is '85%' or '0.85'.
- A key that ends in 'FromEnv' names a variable of the *workload's* first container. KEDA looks it
  up, and silently drops the key if the variable is unset or empty.
- KEDA's own 'scalerAddress', 'enableTLS' and 'unsafeSsl' are ignored. Any other unknown key is an
  error, and so is a key of a source that no signal is read from.
`

func referencePage() string {
	var page strings.Builder
	page.WriteString(strings.NewReplacer("'s ", "'s ", "'", "`").Replace(referenceIntro))
	for _, s := range new(Config).sections() {
		fmt.Fprintf(&page, "\n## %s\n\n| Key | Default | Meaning |\n|---|---|---|\n", s.title)
		for _, k := range s.keys {
			preset := k.presetDoc
			if k.preset != "" {
				preset = cmp.Or(preset, "`"+k.preset+"`")
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", k.name, preset, strings.ReplaceAll(k.doc, "|", `\|`))
		}
	}
	return page.String()
}

func TestReferencePage(t *testing.T) {
	if *update {
		if err := os.WriteFile(referencePath, []byte(referencePage()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := os.ReadFile(referencePath); err != nil || string(written) != referencePage() {
		t.Fatalf("docs/trigger-keys.md is out of date: run make generate (%v)", err)
	}
}

func TestKeysAreDeclaredOnceAndWell(t *testing.T) {
	seen := map[string]bool{}
	for _, k := range new(Config).allKeys() {
		if seen[k.name] || k.doc == "" {
			t.Errorf("%s is declared twice or has no description", k.name)
		}
		seen[k.name] = true
		if strings.HasSuffix(k.name, fromEnvSuffix) && !k.secret {
			t.Errorf("%s holds a value from the workload's environment, so it must be secret", k.name)
		}
		if k.preset != "" {
			if err := k.set(k.preset); err != nil {
				t.Errorf("%s: its default: %v", k.name, err)
			}
		}
	}
}

func TestNoMistakeQuotesAValue(t *testing.T) {
	const planted = "hunter2-planted"
	for _, base := range []map[string]string{
		{"queueSource": "redis,pods"}, {"queueSource": "gateway", "gpuMemorySource": "dcgm"}, {"queueSource": "prometheus"},
	} {
		for _, k := range new(Config).allKeys() {
			for _, value := range []string{planted, "redis://u:" + planted + "@h:x/%", "http://u:" + planted + "@[/"} {
				metadata := map[string]string{"password": value, k.name: value}
				maps.Copy(metadata, base)
				if _, err := Parse(metadata); strings.Contains(err.Error(), planted) {
					t.Errorf("%s: %v", k.name, err)
				}
			}
		}
	}
}
