package trigger_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

var update = flag.Bool("update", false, "rewrite the reference page")

const referencePath = "../../docs/reference/trigger-keys.md"

// referenceIntro has ~ for a backquote.
const referenceIntro = `<!-- Generated from the declarations of the keys by "make generate". Do not edit. -->

# Trigger keys

These go under a trigger's ~metadata~. Kubernetes wants every value as a string, so quote numbers.

- Spaces around a value and the letter case of a choice do not matter.
- A duration needs a unit (~30s~, ~5m~). A share is ~85%~ or ~0.85~.
- A key that ends in ~FromEnv~ names a variable of the workload's first container. KEDA looks it
  up, and silently drops the key if the variable is unset or empty.
- KEDA's own ~scalerAddress~, ~enableTLS~ and ~unsafeSsl~ are ignored. Any other unknown key is an
  error, and so is a key of a source that no signal is read from.
`

const tableHead = "| Key | Default | Meaning |\n|---|---|---|\n"

const tlsIntro = "\n## TLS\n\nEvery source that connects has these, under its own prefix. Verification cannot be turned off.\n\n"

const parametersIntro = "\n## TriggerAuthentication parameters\n\n" +
	"A key that has a `FromEnv` form, and `prometheusURL`, can be a " +
	"[parameter](../guides/security.md#triggerauthentication) under its name without\n`FromEnv`. " +
	"So can these, which also go by the names that KEDA's own triggers use.\n\n| KEDA's name | Parameters |\n|---|---|\n"

// tlsKey matches the keys that every source has.
var tlsKey = regexp.MustCompile(`^[a-z]+(CA|ServerName|ClientCert|ClientKey)$`)

// row is the keys that share a line of a table.
type row struct {
	text string
	keys []string
}

func addToRow(rows []row, text string, keys ...string) []row {
	at := slices.IndexFunc(rows, func(r row) bool { return r.text == text })
	if at < 0 {
		return append(rows, row{text, keys})
	}
	rows[at].keys = append(rows[at].keys, keys...)
	return rows
}

func (r row) names() string { return "`" + strings.Join(r.keys, "`, `") + "`" }

func describeKey(k trigger.Key) string {
	preset := k.DefaultDoc
	if k.Default != "" {
		preset = cmp.Or(preset, "`"+k.Default+"`")
	}
	return preset + " | " + strings.ReplaceAll(k.Doc, "|", `\|`)
}

// referencePage puts a key's FromEnv form on the key's own line.
func referencePage() string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceIntro, "~", "`"))
	var tls, parameters []row
	for _, s := range catalog.Schema().Sections() {
		has := func(name string) bool {
			return slices.ContainsFunc(s.Keys, func(k trigger.Key) bool { return k.Name == name })
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s", s.Title, tableHead)
		for _, k := range s.Keys {
			plain, isFromEnv := strings.CutSuffix(k.Name, trigger.FromEnv)
			if len(k.Parameters) > 0 {
				usual := strings.ReplaceAll(trigger.Alternatives(k.Parameters, "`"), ":", "` with `")
				parameters = addToRow(parameters, usual, plain)
			}
			line := row{describeKey(k), []string{k.Name}}
			if has(k.Name + trigger.FromEnv) {
				line.keys = append(line.keys, k.Name+trigger.FromEnv)
			}
			switch {
			case isFromEnv && has(plain):
			case tlsKey.MatchString(k.Name):
				tls = addToRow(tls, line.text, line.keys...)
			default:
				fmt.Fprintf(&page, "| %s | %s |\n", line.names(), line.text)
			}
		}
	}
	page.WriteString(tlsIntro + tableHead)
	for _, r := range tls {
		fmt.Fprintf(&page, "| %s | %s |\n", r.names(), r.text)
	}
	page.WriteString(parametersIntro)
	for _, r := range parameters {
		fmt.Fprintf(&page, "| %s | %s |\n", r.text, r.names())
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
		t.Fatalf("docs/reference/trigger-keys.md is out of date: run make generate (%v)", err)
	}
}

func allKeys() (keys []trigger.Key) {
	for _, section := range catalog.Schema().Sections() {
		keys = append(keys, section.Keys...)
	}
	return keys
}

func TestKeysAreDeclaredOnceAndWell(t *testing.T) {
	seen := map[string]bool{}
	for _, k := range allKeys() {
		if seen[k.Name] || k.Doc == "" {
			t.Errorf("%s is declared twice or has no description", k.Name)
		}
		seen[k.Name] = true
		if strings.HasSuffix(k.Name, trigger.FromEnv) && !k.Secret {
			t.Errorf("%s holds a value from the workload's environment, so it must be secret", k.Name)
		}
		if k.Default != "" {
			if err := k.Set(k.Default); err != nil {
				t.Errorf("%s: its default: %v", k.Name, err)
			}
		}
	}
}

func TestNoMistakeQuotesAValue(t *testing.T) {
	const planted = "hunter2-planted"
	for _, base := range []map[string]string{
		{"queueSource": "redis,pods"}, {"queueSource": "gateway", "gpuMemorySource": "dcgm"}, {"queueSource": "prometheus"},
	} {
		for _, k := range allKeys() {
			for _, value := range []string{planted, "redis://u:" + planted + "@h:x/%", "http://u:" + planted + "@[/"} {
				metadata := map[string]string{"password": value, k.Name: value}
				maps.Copy(metadata, base)
				if _, err := catalog.Schema().Parse(metadata); strings.Contains(err.Error(), planted) {
					t.Errorf("%s: %v", k.Name, err)
				}
			}
		}
	}
}
