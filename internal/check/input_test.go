package check_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/check"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func asJSON(manifest string) string { return string(must(yaml.YAMLToJSON([]byte(manifest)))) }

// forms writes the same two objects in the ways that people keep them.
func forms(first, second string) map[string]string {
	plain := first + "---\n" + second
	item := func(text string) string { return "- " + strings.ReplaceAll(text, "\n", "\n  ") + "\n" }
	utf16 := func(order unicode.Endianness) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(plain))
	}
	return map[string]string{
		"plain":                        plain,
		"target last":                  second + "---\n" + first,
		"CRLF":                         strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte order mark":              "\ufeff" + plain,
		"UTF-16 LE":                    utf16(unicode.LittleEndian),
		"UTF-16 BE":                    utf16(unicode.BigEndian),
		"no final newline":             strings.TrimSpace(plain),
		"helm template":                "---\n# Source: a.yaml\n---\n\n--- # b\n" + plain + "...\n---\n",
		"other kinds":                  "kind: ConfigMap\ndata:\n  a: |\n    ---\n    {{ x }}\n---\nvalues: 1\n---\ntext\n---\n" + plain,
		"tagged separator":             first + "--- !!map\n" + second,
		"JSON on the separator's line": first + "--- " + asJSON(second),
		"two merge keys":               first + "---\n" + edit(second, "redisQueue: jobs\n", "<<: {redisQueue: jobs}\n", "queueSource: redis\n", "<<: {queueSource: redis}\n"),
		"a repeated field":             first + "---\n" + edit(second, "  maxReplicaCount", "  maxReplicaCount: -1\n  maxReplicaCount"),
		"List":                         "kind: List\nitems:\n" + item(first) + item(second),
		"JSON List":                    "{\n\t\"kind\": \"List\", \"x\": \"\\/ \\ud83d\\ude00 \\\\/\",\n\t\"items\": [" + asJSON(first) + "," + asJSON(second) + "]}",
		"JSON stream":                  asJSON(first) + "\n" + asJSON(second) + "\n",
		"JSON documents":               asJSON(first) + "\n---\n" + asJSON(second),
		"JSON array":                   "[" + asJSON(first) + "," + asJSON(second) + "]",
		"anchors": first + "---\n" + edit(second, "kind:", "x: &queue {redisQueue: jobs, queueTarget: '0'}\ny: &name worker\nkind:",
			"redisQueue: jobs\n", "<<: [*queue]\n", "{name: worker}", "{name: *name}"),
	}
}

func TestEveryFormGivesTheSameFindings(t *testing.T) {
	for name, text := range forms(edit(deployment, grace, ""), edit(scaledObject, "external-push", "external")) {
		t.Run(name, func(t *testing.T) {
			want := "warning short-grace, warning slow-wake"
			report := checkText(text)
			if len(report.Findings) > 0 && report.Findings[0].Rule == "slow-wake" {
				want = "warning slow-wake, warning short-grace"
			}
			expect(t, report, want, "Checked 1 inferscale trigger")
		})
	}
}

func bomb(merge string) string {
	text := "a0: &a0 {kind: List}\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d {%s: [*a%d, *a%[3]d, *a%[3]d]}\n", i, merge, i-1)
	}
	return text + "<<: *a39\n"
}

func TestBrokenInput(t *testing.T) {
	runCases(t, []ruleCase{
		{"empty", "", "warning no-objects", ""},
		{"only comments", "# nothing\n---\n# here\n", "warning no-objects", ""},
		{"syntax error in a later document", sound + "---\na: 1\nb: c: d\n", "error syntax", "stdin:41: error: not valid YAML"},
		{"a broken document hides no other", "a: [\n---\n" + edit(sound, `"2"`, "2"), "error syntax, error unquoted", ""},
		{"tabs", "a:\n\tb: 1\n", "error syntax", "spaces"},
		{"no-break space", "a:\u00a0b\nc: d\n", "error syntax", "no-break"},
		{"Markdown fence", "```yaml\na: b\n```\n", "error syntax", "fence"},
		{"template", "kind: A\n{{- if .Values.a }}\nb: 1\n", "error syntax", "helm template"},
		{"missing separator", scaledObject + deployment, "error syntax", "--- line"},
		{"truncated JSON", asJSON(scaledObject)[:80], "error syntax", ""},
		{"binary", "\x1f\x8b\x08\x00", "error unreadable", "UTF-8"},
		{"alias bomb", bomb("items"), "error too-large", "aliases"},
		{"merge bomb", bomb("<<"), "error too-large", "aliases"},
		{"alias cycle", "&a {kind: List, items: [*a]}", "error too-large", "aliases"},
		{"deep nesting", strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "error too-large", ""},
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	expect(t, check.Manifests([]string{"-"}, endless{}), "error too-large", "64 MiB")
}

func tree(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFilesAndDirectories(t *testing.T) {
	tree(t, map[string]string{
		"apps/dev/deployment.YML":   edit(deployment, grace, ""),
		"apps/dev/scaler.yaml":      scaledObject,
		"apps/prod/deployment.json": asJSON(deployment),
		"apps/prod/scaler.yaml":     scaledObject,
		"apps/README.md":            "a: b: c",
		"apps/.git/x.yaml":          "a: b: c",
		"chart/Chart.yaml":          "name: a",
		"chart/templates/a.yaml":    "{{- if }}",
	})
	for _, c := range []struct{ paths, findings, mention string }{
		{"apps", "warning short-grace", "deployment.YML:1:"},
		{"apps/prod ./apps/prod/scaler.yaml", "", "Checked 1 "},
		{"apps/prod/scaler.yaml apps/dev/deployment.YML", "warning short-grace", ""},
		{"absent.yaml apps/prod", "error unreadable", "Checked 1 "},
		{"chart", "warning unrendered", "helm template chart"},
	} {
		t.Run(c.paths, func(t *testing.T) { expect(t, check.Manifests(strings.Fields(c.paths), nil), c.findings, c.mention) })
	}
}

func TestExamplesPassStrictly(t *testing.T) {
	paths := must(filepath.Glob("../../examples/*.yaml"))
	if len(paths) == 0 {
		t.Fatal("found no examples")
	}
	index := string(must(os.ReadFile("../../examples/README.md")))
	all := 0
	for _, path := range paths {
		triggers := strings.Count(string(must(os.ReadFile(path))), " scalerAddress: ")
		all += triggers
		t.Run(filepath.Base(path), func(t *testing.T) {
			expect(t, check.Manifests([]string{path}, nil), "", fmt.Sprintf("Checked %d inferscale", max(triggers, 1)))
			if !strings.Contains(index, "("+filepath.Base(path)+")") {
				t.Error("examples/README.md does not list it")
			}
		})
	}
	expect(t, check.Manifests(paths, nil), "", fmt.Sprintf("Checked %d ", all))
	expect(t, check.Manifests([]string{"../../examples/shadow"}, nil), "", "Checked 3 ")
	expect(t, check.Manifests([]string{"../../examples/hpa"}, nil), "", "Checked 1 ")
}

func TestTheReadmesTriggerIsInAnExample(t *testing.T) {
	type triggers struct {
		Triggers []struct{ Metadata map[string]string }
	}
	_, block, _ := strings.Cut(string(must(os.ReadFile("../../README.md"))), "```yaml\n")
	block, _, _ = strings.Cut(block, "```")
	_, object, _ := strings.Cut(string(must(os.ReadFile("../../examples/learned-sizing.yaml"))), "---\n")
	var readme triggers
	var example struct{ Spec triggers }
	err := errors.Join(yaml.Unmarshal([]byte(block), &readme), yaml.Unmarshal([]byte(object), &example))
	if err != nil || len(readme.Triggers) == 0 {
		t.Fatalf("found no trigger: %v", err)
	}
	if diff := cmp.Diff(readme, example.Spec); diff != "" {
		t.Error(diff)
	}
}

func FuzzManifests(f *testing.F) {
	for _, path := range must(filepath.Glob("../../examples/*.yaml")) {
		f.Add(string(must(os.ReadFile(path))))
	}
	for _, text := range forms(deployment, scaledObject) {
		f.Add(text)
	}
	f.Add(scaledJob + hpa("name: cpu"))
	f.Add(bomb("<<"))
	f.Fuzz(func(t *testing.T, text string) {
		report := checkText(text)
		for _, finding := range report.Findings {
			if finding.Problem == "" || finding.Fix == "" || finding.Line < 0 {
				t.Errorf("incomplete finding: %+v", finding)
			}
		}
		if err := report.WriteText(io.Discard); err != nil {
			t.Error(err)
		}
	})
}
