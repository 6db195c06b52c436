package promtext

import (
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
)

func TestSelector(t *testing.T) {
	series := Series{Labels: labels.FromStrings("state", "waiting", "lane", `a,"b"}`)}
	for text, want := range map[string]bool{
		`jobs`:                  true,
		`jobs{}`:                true,
		`jobs{state="waiting"}`: true,
		`jobs { state = "waiting", lane="a,\"b\"}", }`: true,
		`jobs{state="wait"}`:                           false,
		`jobs{state!="waiting"}`:                       false,
		`jobs{absent=""}`:                              true,
		`jobs{state=~"wait.*|paused"}`:                 true,
		`jobs{state=~"wait"}`:                          false,
		`jobs{state=~"\w+"}`:                           true,
		`jobs{state!~"run.*"}`:                         true,
	} {
		selector, err := ParseSelector(text)
		if err != nil || selector.Name != "jobs" || selector.Matches(series) != want {
			t.Errorf("%s: got %+v, %v; want a match to be %t", text, selector, err, want)
		}
	}
}

func TestSelectorRefuses(t *testing.T) {
	for _, text := range []string{
		``, `9secret`, `sum(secret)`, `secret + b`, `a{secret}`, `a{b=secret}`, `a{b="secret"`, `a{b="secret}`,
		`a{b=="secret"}`, `a{b="secret" c="d"}`, `a{b=~"(secret"}`, `{b="secret"}`,
	} {
		if _, err := ParseSelector(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzSelector(f *testing.F) {
	f.Add(`jobs{state=~"a|b",lane!="\""}`)
	f.Fuzz(func(t *testing.T, text string) {
		selector, err := ParseSelector(text)
		if err != nil {
			return
		}
		selector.Matches(Series{})
		if page, err := NewParser(selector.Name).Parse([]byte(selector.Name + " 1\n")); len(selector.Name) < MaxLineBytes/2 && len(page.Series(selector.Name)) != 1 {
			t.Errorf("no page can have the name %q: %v", selector.Name, err)
		}
	})
}
