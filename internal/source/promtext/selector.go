package promtext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
)

var (
	errSelector = errors.New("not a metric name with optional labels: " +
		`write one such as queue_size or queue_size{state="waiting"}`)
	errPattern = errors.New(`has a malformed regular expression: write one such as state=~"waiting|paused"`)
)

// PromQL's own parser is not used. It refuses state=~"\d+" for its single backslash, which triggers may
// hold, and it links in Prometheus's storage packages.
var (
	selectorSyntax = regexp.MustCompile(`(?s)^\s*([a-zA-Z_:][\w:]*)\s*(?:\{\s*(.*)\})?\s*$`)
	matcherSyntax  = regexp.MustCompile(`(?s)^([\w:]+)\s*(=|!=|=~|!~)\s*"((?:\\.|[^\\"])*)"\s*(?:,\s*|$)`)

	unescaper  = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
	matchTypes = map[string]labels.MatchType{
		"=": labels.MatchEqual, "!=": labels.MatchNotEqual, "=~": labels.MatchRegexp, "!~": labels.MatchNotRegexp,
	}
)

// Selector picks series as PromQL does, by a name and label matchers.
type Selector struct {
	Name     string
	matchers []*labels.Matcher
}

// ParseSelector reads name{a="x",b!="y",c=~"z.*",d!~"z.*"}. Its error does not quote the text.
func ParseSelector(text string) (Selector, error) {
	parts := selectorSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Selector{}, errSelector
	}
	selector, rest := Selector{Name: parts[1]}, parts[2]
	for rest != "" {
		parts = matcherSyntax.FindStringSubmatch(rest)
		if parts == nil {
			return Selector{}, errSelector
		}
		whole, label, operator, value := parts[0], parts[1], parts[2], parts[3]
		matcher, err := labels.NewMatcher(matchTypes[operator], label, unescaper.Replace(value))
		if err != nil {
			return Selector{}, errPattern
		}
		selector.matchers = append(selector.matchers, matcher)
		rest = rest[len(whole):]
	}
	return selector, nil
}

// Matches reports whether a series of the selector's name passes its matchers.
func (s Selector) Matches(series Series) bool {
	for _, matcher := range s.matchers {
		if !matcher.Matches(series.Label(matcher.Name)) {
			return false
		}
	}
	return true
}

// String is the same for every parse of the same text.
func (s Selector) String() string { return fmt.Sprintf("%s%v", s.Name, s.matchers) }
