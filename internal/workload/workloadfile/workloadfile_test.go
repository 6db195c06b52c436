package workloadfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inferscale/inferscale/internal/workload"
)

const valid = `workloads:
  - namespace: ml
    name: worker
    trigger:
      queueSource: redis
      redisURL: redis:6379
      redisQueue: jobs
      queueTarget: 5
`

func readText(t *testing.T, content string) ([]Entry, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "w.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestEntriesArriveAsKEDAWouldSendThem(t *testing.T) {
	got, err := readText(t, "\ufeff"+strings.ReplaceAll(`---
workloads:
  - namespace: ml
    name: worker
    trigger: &shared
      queueSource: redis
      redisURL: redis:6379
      redisQueue: 007
      queueTarget: 2.50
  - namespace: ml
    name: 42
    scaleTargetRef: {kind: StatefulSet, name: llm}
    trigger: {redisQueue: other, <<: *shared, redisPasswordFromEnv: PASSWORD}
    env: {PASSWORD: " p#ss "}
---
# Nothing here.
---
workloads: []
`, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	want := []Entry{
		{3, workload.Ref{
			Namespace: "ml", Name: "worker", Target: &workload.ScaleTarget{APIVersion: "apps/v1", Kind: "Deployment", Name: "worker"},
			Metadata: map[string]string{"queueSource": "redis", "redisURL": "redis:6379", "redisQueue": "007", "queueTarget": "2.50"},
		}},
		{10, workload.Ref{
			Namespace: "ml", Name: "42", Target: &workload.ScaleTarget{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "llm"},
			Metadata: map[string]string{
				"queueSource": "redis", "redisURL": "redis:6379", "redisQueue": "other", "queueTarget": "2.50", "redisPasswordFromEnv": " p#ss ",
			},
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSeveralMergeKeys(t *testing.T) {
	got, err := readText(t, strings.Replace(valid, "redisQueue: jobs", "<<: {redisQueue: jobs}\n      <<: {redisQueue: other, concurrency: 2}", 1))
	if err != nil || got[0].Metadata["redisQueue"] != "jobs" || got[0].Metadata["concurrency"] != "2" {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestMistakesHaveALineAndAFix(t *testing.T) {
	t.Setenv("PASSWORD", "hunter2")
	edit := func(old, with string) string { return strings.Replace(valid, old, with, 1) }
	password := valid + "      redisPasswordFromEnv: PASSWORD\n"
	for name, c := range map[string]struct {
		content string
		want    []string
	}{
		"empty":            {"# nothing\n", []string{"1: the file is empty"}},
		"a bare list":      {"- name: a\n", []string{"1: the file must be a mapping: start it with workloads:"}},
		"a manifest":       {"apiVersion: v1\nkind: ConfigMap\n", []string{"2: this is a Kubernetes manifest"}},
		"misspelt top":     {edit("workloads", "workload"), []string{"1: unknown key workload: did you mean workloads?"}},
		"no list":          {"workloads:\n", []string{"1: workloads must be a list"}},
		"a tab":            {edit("    name", "\tname"), []string{": not valid YAML"}},
		"no namespace":     {edit("namespace: ml", "nameSpace: ml"), []string{"2: unknown key nameSpace: did you mean namespace?", "2: namespace is missing"}},
		"a bad name":       {edit("worker", "My_Worker"), []string{"3: name is not a valid Kubernetes name"}},
		"KEDA's nesting":   {edit("trigger", "metadata"), []string{"2: trigger is missing", "4: unknown key metadata: the keys here are"}},
		"a bare target":    {valid + "    scaleTargetRef: worker\n", []string{"9: scaleTargetRef must be a mapping"}},
		"a repeated key":   {valid + "      queueTarget: 6\n", []string{"9: queueTarget is already set on line 8"}},
		"a repeated entry": {valid + "---\n" + valid, []string{"11: ml/worker is already listed on line 2"}},
		"a list of queues": {edit("jobs", "[a, b]"), []string{"7: redisQueue must be one value: separate several with commas"}},
		"a missing key":    {edit("      queueTarget: 5\n", ""), []string{"4: queueTarget: missing"}},
		"several at once": {
			edit("5", "many") + "      redisLayot: list\n      scaleDownCooldown: 30\n",
			[]string{"8: queueTarget: ", `9: "redisLayot": unknown key: did you mean redisLayout?`, "10: scaleDownCooldown: "},
		},
		"our own variable":       {password, []string{"9: redisPasswordFromEnv names a variable that is not under this entry's env"}},
		"a secret for a name":    {valid + "      redisPasswordFromEnv: hunter2\n", []string{"9: redisPasswordFromEnv names a variable"}},
		"a secret like an alias": {password + "    env:\n      PASSWORD: *hunter2\n", []string{"11: this alias has no anchor"}},
		"a secret like a tag":    {password + "    env:\n      PASSWORD: !hunter2\n", []string{"11: PASSWORD has no value"}},
		"a secret in a key":      {password + "    env: {PASSWORD:hunter2}\n", []string{"9: redisPasswordFromEnv names a variable"}},
		"a secret in a trigger key": {
			"workloads:\n- {namespace: a, name: b, trigger: {queueSource: redis, redisQueue: q, queueTarget: 1, redisURL:redis://:hunter2@r}}",
			[]string{`2: "redisURL:..." has no value`, "2: redisURL: missing"},
		},
		"a merge of itself": {edit("trigger:", "trigger: &t\n      <<: *t"), []string{"4: aliases expand to over 2500000 values, or an anchor holds its own alias"}},
		"a merge of a word": {edit("trigger:", "trigger:\n      <<: shared"), []string{"5: what << merges must be a mapping"}},
		"an empty mapping":  {"{}", []string{"1: workloads is missing"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readText(t, c.content)
			if err == nil {
				t.Fatal("no error")
			}
			lines := strings.Split(err.Error(), "\n")[1:]
			if len(lines) != len(c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("want %q and no secret, got %v", c.want, err)
			}
			for i, want := range c.want {
				if !strings.Contains(lines[i], "w.yaml:") || !strings.Contains(lines[i], want) {
					t.Errorf("want %q, got %s", want, lines[i])
				}
			}
		})
	}
}

func TestLimits(t *testing.T) {
	bomb := "workloads:\n- env: &m0 {a: b}\n"
	for i := 1; i <= 8; i++ {
		bomb += fmt.Sprintf("- env: &m%d {<<: [%s]}\n  trigger: *m%[1]d\n", i, strings.Repeat(fmt.Sprintf("*m%d,", i-1), 50))
	}
	for want, content := range map[string]string{
		"over the limit of 4 MiB": valid + strings.Repeat("#", maxMiB<<20),
		"aliases expand to over":  bomb,
		"and 900 more":            "workloads:\n" + strings.Repeat("- 1\n", 1000),
	} {
		if _, err := readText(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	for _, path := range []string{"../../../examples/shadow/workloads.yaml", "../../../examples/hpa/workloads.yaml"} {
		if entries, err := Read(path); err != nil || len(entries) == 0 {
			t.Errorf("%s: %d entries, error %v", path, len(entries), err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(valid))
	f.Add([]byte("workloads:\n- &a {<<: [*a], namespace: a, name: b, env: {A: b}, scaleTargetRef: {name: c}, trigger: {redisURLFromEnv: A}}"))
	f.Fuzz(func(t *testing.T, content []byte) {
		entries, mistakes := parse(content)
		for m := range mistakes {
			if m.line < 1 || m.text == "" {
				t.Errorf("a mistake with no line or text: %+v", m)
			}
		}
		for _, entry := range entries {
			if len(mistakes) == 0 && (entry.Namespace == "" || entry.Target.Name == "" || entry.Metadata["queueSource"] == "") {
				t.Errorf("an incomplete entry passed: %+v", entry)
			}
		}
	})
}
