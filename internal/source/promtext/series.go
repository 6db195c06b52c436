package promtext

import (
	"strconv"
	"strings"
)

// Series is one line of a page. Its value may be NaN, infinite or negative.
type Series struct {
	Labels []Label
	Value  float64
}

// Label is text from the reply, so it must not reach an error or a log.
type Label struct{ Name, Value string }

// Label returns a label's value, or "" if the series has none, which Prometheus treats alike.
func (s Series) Label(name string) string {
	value, _ := s.Lookup(name)
	return value
}

// Lookup tells an empty label from a missing one.
func (s Series) Lookup(name string) (value string, ok bool) {
	for _, label := range s.Labels {
		if label.Name == name {
			return label.Value, true
		}
	}
	return "", false
}

const (
	blanks    = " \t"
	maxLabels = 128
)

var nameBytes = func() (table [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:") {
		table[b] = true
	}
	return table
}()

func cutName[T string | []byte](text T) (name, rest T) {
	end := 0
	for end < len(text) && nameBytes[text[end]] {
		end++
	}
	return text[:end], text[end:]
}

func isSpace(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

func trim[T string | []byte](text T) T {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// parseSeries reads optional labels, a value and an optional timestamp.
func parseSeries(text string) (quotedName string, series Series, ok bool) {
	if inner, braced := strings.CutPrefix(trim(text), "{"); braced {
		if quotedName, series.Labels, text, ok = parseLabels(inner); !ok {
			return "", Series{}, false
		}
	}
	// OpenMetrics puts an exemplar after a hash.
	text, _, _ = strings.Cut(text, " # ")
	text = trim(text)
	if end := strings.IndexAny(text, blanks); end >= 0 {
		if _, ok := parseValue(trim(text[end:])); !ok {
			return "", Series{}, false
		}
		text = text[:end]
	}
	series.Value, ok = parseValue(text)
	return quotedName, series, ok
}

func parseValue(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && !strings.ContainsAny(text, "xX_")
}

// parseLabels reads from after the opening brace to after the closing one.
func parseLabels(text string) (quotedName string, labels []Label, rest string, ok bool) {
	labels = make([]Label, 0, min(strings.Count(text, `="`), maxLabels))
	for len(labels) <= maxLabels {
		if text = trim(text); strings.HasPrefix(text, "}") {
			return quotedName, labels, text[1:], true
		}
		var label Label
		quoted := strings.HasPrefix(text, `"`)
		if quoted {
			label.Name, text, _ = cutQuoted(text)
		} else {
			label.Name, text = cutName(text)
		}
		text, ok = strings.CutPrefix(trim(text), "=")
		switch {
		case label.Name == "":
			ok = false
		case ok:
			label.Value, text, ok = cutQuoted(trim(text))
			labels = append(labels, label)
		case quoted && quotedName == "":
			quotedName, ok = label.Name, true
		}
		var more bool
		if text, more = strings.CutPrefix(trim(text), ","); !ok || !more && !strings.HasPrefix(text, "}") {
			break
		}
	}
	return "", nil, "", false
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")

func cutQuoted(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		return "", "", false
	}
	escaped := false
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if escaped {
				return unescaper.Replace(text[1:i]), text[i+1:], true
			}
			return text[1:i], text[i+1:], true
		}
	}
	return "", "", false
}
