package migrate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/workload/workloadfile"
)

const (
	scalerAddress = "inferscale.inferscale.svc:6000"
	secret        = "hunter2"
)

func run(t testing.TB, text string, options Options) *Result {
	t.Helper()
	options.ScalerAddress = scalerAddress
	result, err := Manifests("input", strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// migrateAndVerify asserts what holds for every input that check finds no error in.
func migrateAndVerify(t *testing.T, text string, options Options) *Result {
	t.Helper()
	result := run(t, text, options)
	if report := check.Manifests([]string{"-"}, bytes.NewReader(result.Text)); report.Errors > 0 {
		t.Errorf("check finds %+v in:\n%s", report.Findings, result.Text)
	}
	if again := run(t, string(result.Text), options); !bytes.Equal(again.Text, result.Text) {
		t.Errorf("a second run gives:\n%s", again.Text)
	}
	loadWorkloads(t, result.Workloads("default"))
	if notes := notesOf(t, result); strings.Contains(notes, secret) {
		t.Errorf("a secret is in the notes:\n%s", notes)
	}
	return result
}

func notesOf(t *testing.T, result *Result) string {
	t.Helper()
	var notes strings.Builder
	if err := result.WriteNotes(&notes); err != nil {
		t.Fatal(err)
	}
	return notes.String()
}

func loadWorkloads(t *testing.T, text []byte) []workloadfile.Entry {
	t.Helper()
	path := filepath.Join(t.TempDir(), "workloads.yaml")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	entries, err := workloadfile.Read(path)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return entries
}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestOnlyTheMigrationChangesAFile(t *testing.T) {
	before, after := sample(t, "fleet.yaml"), sample(t, "fleet-migrated.yaml")
	for name, saved := range map[string]func(string) string{
		"as it is":         func(text string) string { return text },
		"CRLF":             func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"byte order mark":  func(text string) string { return "\ufeff" + text },
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"other documents":  func(text string) string { return "---\nkind:   ConfigMap # é\n\n...\n---\n" + text + "---\n" },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	} {
		if got := migrateAndVerify(t, saved(before), Options{}).Text; string(got) != saved(after) {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestABrokenDocumentHidesNoOther(t *testing.T) {
	const broken = "kind: [\xff" + secret + "\n---\n"
	result := run(t, broken+sample(t, "fleet.yaml"), Options{})
	if string(result.Text) != broken+sample(t, "fleet-migrated.yaml") || result.IsComplete() {
		t.Errorf("got\n%s%s", result.Text, notesOf(t, result))
	}
}

// asList returns documents as kubectl get gives them.
func asList(t testing.TB, text string) map[string]any {
	t.Helper()
	var items []any
	for document := range strings.SplitSeq(text, "---\n") {
		var item map[string]any
		if err := yaml.Unmarshal([]byte(document), &item); err != nil {
			t.Fatal(err)
		}
		item["status"] = map[string]any{"triggersTypes": "redis", "message": "é 😀 a/b"}
		item["metadata"].(map[string]any)["managedFields"] = []any{
			map[string]any{"fieldsV1": map[string]any{"f:spec": map[string]any{".": map[string]any{}}}},
		}
		items = append(items, item)
	}
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	inputs := []string{sample(t, "fleet.yaml")}
	for _, test := range carriedOver {
		inputs = append(inputs, test.String())
	}
	for name, encode := range map[string]func(any) ([]byte, error){
		"YAML":     yaml.Marshal,
		"one line": json.Marshal,
		"JSON with tabs and escapes": func(list any) ([]byte, error) {
			text, err := json.MarshalIndent(list, "", "\t")
			return bytes.ReplaceAll(text, []byte("/"), []byte(`\/`)), err
		},
	} {
		for _, input := range inputs {
			text, err := encode(asList(t, input))
			if err != nil {
				t.Fatal(err)
			}
			edited := migrateAndVerify(t, string(text), Options{}).Text
			var got map[string]any
			if name == "YAML" {
				err = yaml.Unmarshal(edited, &got)
			} else {
				err = json.Unmarshal(edited, &got)
			}
			if want := asList(t, string(run(t, input, Options{}).Text)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: %v in\n%s", name, err, edited)
			}
		}
	}
}

func TestOtherFilesAreOnlyConsulted(t *testing.T) {
	text := workload{kind: "redis", trigger: list, command: celeryOnQ, parameters: "password"}.String()
	directory := t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "all.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	result := run(t, strings.Split(text, "---\n")[2], Options{With: []string{directory}})
	if len(result.Objects) != 1 || triggersOf(t, result.Text)[0].Get("metadata", "redisLayout").Text() != "celery" {
		t.Errorf("got\n%s%s", result.Text, notesOf(t, result))
	}
}

func TestWhatAlreadyUsesInferscaleStays(t *testing.T) {
	reader := workload{kind: "external", isJob: true, trigger: "scalerAddress: '" + scalerAddress +
		"', queueSource: keda, kedaScaledObject: w, kedaWaiting: jobs, queueTarget: '1'"}.String()
	spare := strings.Replace(workload{kind: "redis", trigger: list}.String(), "type: redis", "type: redis, name: jobs", 1)
	texts := []string{reader + "---\n" + spare}
	examples, _ := filepath.Glob("../../examples/*.yaml")
	for _, path := range examples {
		texts = append(texts, sample(t, filepath.Join("..", path)))
	}
	for _, text := range texts {
		if result := run(t, text, Options{}); string(result.Text) != text || !result.IsComplete() {
			t.Errorf("got\n%s%s", result.Text, notesOf(t, result))
		}
	}
}

func TestWorkloadsFile(t *testing.T) {
	named := strings.Replace(workload{kind: "kafka", trigger: kafka}.String(), "type: kafka", "type: kafka, name: lag", 1)
	for name, test := range map[string]struct {
		text string
		// want has each entry that is in use, as its name and one of its keys.
		key  string
		want map[string]string
	}{
		"a variable that is shown": {sample(t, "fleet.yaml"), "redisURLFromEnv", map[string]string{"ml/transcribe": "redis.ml.svc:6379"}},
		"two triggers": {
			workload{kind: "redis", trigger: list, more: secondList}.String(), "redisQueue", map[string]string{"team/w": "q", "team/w-2": "r"},
		},
		"KEDA's trigger, named":   {named, "kedaScaledObject", map[string]string{"team/w": "w"}},
		"KEDA's trigger, unnamed": {text: workload{kind: "kafka", trigger: kafka}.String()},
		"a variable in a Secret":  {text: workload{kind: "redis", trigger: list + "passwordFromEnv: V", env: inSecret}.String()},
		"a name in capitals":      {text: strings.ReplaceAll(named, "name: w", "name: W")},
		"a parameter":             {text: workload{kind: "redis", trigger: list, parameters: "password"}.String()},
	} {
		got := map[string]string{}
		for _, entry := range loadWorkloads(t, run(t, test.text, Options{}).Workloads("team")) {
			got[entry.Namespace+"/"+entry.Name] = entry.Metadata[test.key]
		}
		if !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestACommentedEntryLoadsOnceFilledIn(t *testing.T) {
	text := workload{kind: "redis", trigger: "listName: q", parameters: "address password"}.String()
	filled := strings.NewReplacer(
		" []", "", "  # ", "  ", `redisURL: ""`, "redisURL: r.ml:1", `password: ""`, "password: "+secret,
	).Replace(strings.Replace(string(run(t, text, Options{}).Workloads("team")), "  # To use", "# To use", 1))
	entries := loadWorkloads(t, []byte(filled))
	if len(entries) != 1 || entries[0].Metadata["redisPasswordFromEnv"] != secret {
		t.Errorf("got %v from\n%s", entries, filled)
	}
}

func FuzzManifests(f *testing.F) {
	f.Add(sample(f, "fleet.yaml"))
	for _, test := range carriedOver {
		f.Add(test.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		options := Options{ScalerAddress: scalerAddress}
		result, err := Manifests("input", strings.NewReader(text), options)
		if err != nil {
			return
		}
		result.Workloads("default")
		if again := run(t, string(result.Text), options); len(again.migrated()) > 0 {
			t.Errorf("a second run gives:\n%s", again.Text)
		}
	})
}

func BenchmarkManifests(b *testing.B) {
	for _, count := range []int{1, 50, 2000} {
		first, _, _ := strings.Cut(sample(b, "fleet.yaml"), "---\napiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {")
		var text strings.Builder
		for i := range count {
			text.WriteString("---\n" + strings.ReplaceAll(first, "transcribe", fmt.Sprint("worker-", i)))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if got := len(run(b, text.String(), Options{}).migrated()); got != count {
					b.Fatalf("migrated %d", got)
				}
			}
		})
	}
}
