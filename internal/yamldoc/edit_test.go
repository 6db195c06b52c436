package yamldoc

import (
	"strings"
	"testing"
)

func TestEditsLeaveAllElse(t *testing.T) {
	remove := func(keys ...string) func(*Editor, Value) {
		return func(e *Editor, m Value) {
			var doomed []Value
			for _, key := range keys {
				doomed = append(doomed, m.Get(key))
			}
			e.Remove(m, doomed...)
		}
	}
	replace := func(e *Editor, m Value) { e.Replace(m, "a", "new") }
	insert := func(e *Editor, m Value) { e.Insert(m, m.Get("b"), Field{"x", "1"}, Field{"n", 2}) }
	setDeep := func(e *Editor, m Value) { e.Set(m, m.Get("b"), 0, []string{"a", "c", "d"}) }
	inFirst := func(change func(*Editor, Value)) func(*Editor, Value) {
		return func(e *Editor, list Value) { change(e, list.Items()[0]) }
	}
	insertItem := func(e *Editor, list Value) { e.Insert(list, list.Items()[1], Field{"x", "yes"}, Field{"z", "5m"}) }
	for name, test := range map[string]struct {
		change     func(*Editor, Value)
		text, want string
	}{
		"plain":             {replace, "é: ü\na: old  # note\n", "é: ü\na: new  # note\n"},
		"two lines":         {replace, "a: one\n  two\nb: 1\n", "a: new\nb: 1\n"},
		"literal":           {replace, "a: |- # one\n  one\n\n  # two\nb: 1\n", "a: new\nb: 1\n"},
		"double quotes":     {replace, `{é: "é", a: "x\"}", b: 1}`, `{é: "é", a: "new", b: 1}`},
		"single quotes":     {replace, "a: 'it''s' # '\n", "a: \"new\" # '\n"},
		"null":              {replace, "a:\nb: 1\n", "a: new\nb: 1\n"},
		"tag":               {replace, "a: !!str 5\nb: 1\n", "a: new\nb: 1\n"},
		"after a separator": {replace, "b: \"x\u2028y\"\na: old\n", "b: \"x\u2028y\"\na: new\n"},

		"remove first":        {remove("a"), "a: 1\n# b\nb: 2\n", "# b\nb: 2\n"},
		"remove nested":       {remove("b"), "a: 1\nb:\n- {c: [1]}\n\n# d\nd: 2\n", "a: 1\n\n# d\nd: 2\n"},
		"remove last two":     {remove("b", "c"), "a: 1\nb:\nc: 3", "a: 1"},
		"remove beside dash":  {inFirst(remove("a", "b")), "- a: 1\n  b: 2\n  c: 3\n", "- c: 3\n"},
		"remove in flow":      {remove("a", "b", "d"), "{a: 1, b: 2, c: 3, d: {}}", "{c: 3}"},
		"remove after alias":  {remove("c"), "{a: &x 1, b: *x, c: 3}", "{a: &x 1, b: *x}"},
		"remove in JSON":      {remove("b"), "{\n  \"a\": 1,\n  \"b\": [\n  ]\n}\n", "{\n  \"a\": 1\n}\n"},
		"remove keeps a note": {remove("b"), "{\n  a: 1, # a\n  b: 2,\n  c: 3\n}\n", "{\n  a: 1, # a\n  c: 3\n}\n"},

		"comments within":     {remove("b"), " a: 1\n b:\n   # c\n   c: 2 # d\n e: 3", " a: 1\n # b:\n #   # c\n #   c: 2 # d\n e: 3"},
		"a comment above":     {remove("b", "c"), "a: 1\n# why\nb: 2\nc: 3\n", "a: 1\n# why\n# b: 2\n"},
		"comment beside dash": {inFirst(remove("a", "b")), "- a: 1 # a\n  b: 2\n  c: 3\n", "- # a: 1 # a\n  c: 3\n"},

		"above comments":     {insert, "a: 1\n# b\nb: 2\n", "a: 1\nx: \"1\"\n\"n\": 2\n# b\nb: 2\n"},
		"below a literal":    {insert, "a: |\n  # a\nb: 2\n", "a: |\n  # a\nx: \"1\"\n\"n\": 2\nb: 2\n"},
		"insert beside dash": {inFirst(insert), "#\n-   b: 2\n", "#\n-   x: \"1\"\n    \"n\": 2\n    b: 2\n"},
		"insert in JSON":     {insert, `{"b":2}`, `{"x": "1", "n": 2, "b":2}`},
		"item":               {insertItem, "- a\n- # a-b\n  b: 1\n", "- a\n- x: \"yes\"\n  z: 5m\n- # a-b\n  b: 1\n"},
		"item in flow":       {insertItem, "[a, {b: 1}]", `[a, {x: "yes", z: 5m}, {b: 1}]`},

		"set new":    {setDeep, "#\nb: 1\n", "a:\n  c:\n    d: 0\n#\nb: 1\n"},
		"set within": {setDeep, "a:\n   e: 1\nb: 1\n", "a:\n   c:\n     d: 0\n   e: 1\nb: 1\n"},
		"set empty":  {setDeep, "a: {}\nb: 1\n", "a: {c: {d: 0}}\nb: 1\n"},
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			text := []byte(strings.ReplaceAll(test.text, "\n", ending))
			editor := NewEditor(text)
			test.change(editor, parseForEdit(t, text))
			want := strings.ReplaceAll(test.want, "\n", ending)
			if got := string(Apply(text, editor)); got != want || editor.Err != nil {
				t.Errorf("%s: got %q and %v, want %q", name, got, editor.Err, want)
			}
		}
	}
}

func TestEditsThatWouldChangeMoreAreRefused(t *testing.T) {
	for _, text := range []string{
		"m: &m {a: 1}\nother: *m\n",
		"other: &m {a: 1}\nm: *m\n",
		"m: {a: &a 1}\nother: *a\n",
		"m: {a: [&a 1]}\nother: *a\n",
		"other: &m {a: 1}\nm: {<<: *m}\n",
		"m: {a: 1, a: 2}\n",
	} {
		editor := NewEditor([]byte(text))
		editor.Replace(parseForEdit(t, []byte(text)).Get("m"), "a", 3)
		if editor.Err == nil {
			t.Errorf("%q was edited", text)
		}
	}
}

func parseForEdit(t *testing.T, text []byte) Value {
	t.Helper()
	documents, syntax := Parse(text, Options{})
	if syntax != nil {
		t.Fatalf("%q: %v", text, syntax)
	}
	return documents[0]
}
