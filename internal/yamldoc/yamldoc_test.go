package yamldoc_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

func parse(t *testing.T, text string, options yamldoc.Options) yamldoc.Value {
	t.Helper()
	documents, syntax := yamldoc.Parse([]byte(text), options)
	if syntax != nil || len(documents) != 1 {
		t.Fatalf("got %d documents and %v", len(documents), syntax)
	}
	return documents[0]
}

func TestDecodeKeepsLinesAndSkipsOtherShapes(t *testing.T) {
	type named struct {
		Name yamldoc.Value `yaml:"name"`
	}
	type pod struct {
		yamldoc.Value
		Metadata   named         `yaml:"metadata"`
		Containers []named       `yaml:"containers"`
		Note       yamldoc.Value `yaml:"note"`
	}
	text := "metadata: text\ncontainers:\n  - name:\n      007\n  - 5\nnote:\n"
	got := yamldoc.Decode[pod](parse(t, text, yamldoc.Options{LinesBefore: 10}))
	if len(got.Containers) != 2 || got.Line() != 11 || got.Metadata.Name.Written() || got.Containers[1].Name.Written() {
		t.Fatalf("got %+v", got)
	}
	if name := got.Containers[0].Name; name.Text() != "007" || name.KeyLine() != 13 || name.Line() != 14 {
		t.Errorf("got %q on line %d, with its key on line %d", name.Text(), name.Line(), name.KeyLine())
	}
	if !got.Note.Written() || got.Note.Present() {
		t.Error("a null must be written, but not present")
	}
	if diff := cmp.Diff([]string{"metadata", "containers", "note"}, yamldoc.KeysOf[pod]()); diff != "" {
		t.Error(diff)
	}
}

func TestWhichValueOfAKeyWins(t *testing.T) {
	for text, want := range map[string]struct{ specification, kubectl string }{
		"{a: first, a: last}":                  {"last", "last"},
		"{<<: {a: merged}, a: own}":            {"own", "own"},
		"{a: own, <<: {a: merged}}":            {"own", "merged"},
		"{<<: [{a: first}, {a: last}]}":        {"first", "first"},
		"{<<: {a: first}, <<: {a: last}}":      {"first", "last"},
		"{b: &b {<<: {a: nested}}, <<: [*b]}":  {"nested", "nested"},
		"{<<: {a: merged}, a: ~, '<<': other}": {"", ""},
	} {
		specification := parse(t, text, yamldoc.Options{}).Fields()["a"].Text()
		kubectl := parse(t, text, yamldoc.Options{LateMergeWins: true}).Fields()["a"].Text()
		if specification != want.specification || kubectl != want.kubectl {
			t.Errorf("%s: got %q and %q, want %+v", text, specification, kubectl, want)
		}
	}
}

func TestOnlyAMappingsOwnKeysRepeat(t *testing.T) {
	got := parse(t, "<<: {a: 1}\n<<: {a: 2}\na: 3\nb: 4\nb: 5\n", yamldoc.Options{}).Repeats()
	if diff := cmp.Diff([]yamldoc.Repeat{{Key: "b", FirstLine: 4, Line: 5}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestIsStringFollowsKubectl(t *testing.T) {
	for text, want := range map[string]bool{
		"word": true, "'5'": true, "!!str 5": true, "'off'": true, "2024-01-02": true, "oFF": true,
		"5": false, "0.5": false, "true": false, "off": false, "Y": false, "[a]": false,
	} {
		if got := parse(t, text, yamldoc.Options{}).IsString(); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestAnUnknownAnchorIsNotQuoted(t *testing.T) {
	_, syntax := yamldoc.Parse([]byte("a: 1\npassword: *hunter2\n"), yamldoc.Options{LinesBefore: 10})
	if syntax == nil || syntax.Line != 12 || strings.Contains(syntax.Error(), "hunter2") {
		t.Errorf("got %v", syntax)
	}
}
