package promtext

import (
	"errors"
	"regexp"
	"strings"
)

var errSelector = errors.New(`not a metric name with optional labels: write one such as queue_size or queue_size{state="waiting"}`)

// Selector picks series as PromQL does, by a name and label matchers.
type Selector struct {
	Name     string
	matchers []matcher
}

type matcher struct {
	label, value string
	pattern      *regexp.Regexp
	negated      bool
}

// ParseSelector reads name{a="x",b!="y",c=~"z.*",d!~"z.*"}. Its error does not quote the text.
func ParseSelector(text string) (Selector, error) {
	name, rest := cutName(trim(text))
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		return Selector{}, errSelector
	}
	selector := Selector{Name: name}
	if rest == "" {
		return selector, nil
	}
	rest, opened := strings.CutPrefix(trim(rest), "{")
	rest, closed := strings.CutSuffix(rest, "}")
	if !opened || !closed {
		return Selector{}, errSelector
	}
	for rest = trim(rest); rest != ""; {
		m, after, err := cutMatcher(rest)
		if err != nil {
			return Selector{}, err
		}
		after, comma := strings.CutPrefix(trim(after), ",")
		if !comma && after != "" {
			return Selector{}, errSelector
		}
		selector.matchers, rest = append(selector.matchers, m), trim(after)
	}
	return selector, nil
}

func cutMatcher(text string) (m matcher, rest string, err error) {
	m.label, rest = cutName(text)
	operator, value, _ := strings.Cut(rest, `"`)
	operator = trim(operator)
	var ok bool
	if m.value, rest, ok = cutQuoted(`"` + value); !ok || m.label == "" {
		return m, "", errSelector
	}
	m.negated = strings.HasPrefix(operator, "!")
	switch operator {
	case "=", "!=":
	case "=~", "!~":
		if m.pattern, err = regexp.Compile("^(?s:" + m.value + ")$"); err != nil {
			return m, "", errors.New(`has a malformed regular expression: write one such as state=~"waiting|paused"`)
		}
	default:
		return m, "", errSelector
	}
	return m, rest, nil
}

// Matches reports whether a series of the selector's name passes its matchers.
func (s Selector) Matches(series Series) bool {
	for _, m := range s.matchers {
		value := series.Label(m.label)
		matched := value == m.value
		if m.pattern != nil {
			matched = m.pattern.MatchString(value)
		}
		if matched == m.negated {
			return false
		}
	}
	return true
}
