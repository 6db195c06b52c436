package yamldoc

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Field is a key to write. Its value is a string, an int or a []Field.
type Field struct {
	Key   string
	Value any
}

// style is how new text is written.
type style struct{ isJSON, quotes bool }

// styleOf takes a mapping whose first key is quoted for JSON.
func styleOf(neighbours ...Value) style {
	isJSON := slices.ContainsFunc(neighbours, func(v Value) bool {
		return v.IsMapping() && len(v.node.Content) > 0 && v.node.Content[0].Style&yaml.DoubleQuotedStyle != 0
	})
	return style{isJSON: isJSON, quotes: isJSON}
}

// plainPattern matches words, URLs and durations that need no quotes in any place.
var plainPattern = regexp.MustCompile(`^([A-Za-z]([\w./:-]*\w)?|\d+[hms]\w*)$`)

func (s style) key(name string) string { return style{quotes: s.isJSON}.inline(name) }

func (s style) field(field Field) string { return s.key(field.Key) + ": " + s.inline(field.Value) }

func (s style) inline(value any) string {
	if fields, isMapping := value.([]Field); isMapping {
		parts := make([]string, len(fields))
		for i, field := range fields {
			parts[i] = s.field(field)
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	text, _ := value.(string)
	if !s.quotes && plainPattern.MatchString(text) {
		if read := (Value{node: &yaml.Node{Kind: yaml.ScalarNode, Value: text}}); read.IsString() {
			return text
		}
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string or an int cannot fail.
	return strings.TrimSpace(quoted.String())
}

func (s style) block(fields []Field) (lines []string) {
	for _, field := range fields {
		if nested, isMapping := field.Value.([]Field); isMapping {
			lines = append(lines, s.key(field.Key)+":")
			lines = append(lines, prefixed(s.block(nested), "  ")...)
		} else {
			lines = append(lines, s.field(field))
		}
	}
	return lines
}

// ItemLines writes fields as one item of a list.
func ItemLines(fields []Field) []string {
	lines := prefixed(style{}.block(fields), "  ")
	lines[0] = "-" + lines[0][1:]
	return lines
}

func prefixed(lines []string, prefix string) []string {
	for i := range lines {
		lines[i] = prefix + lines[i]
	}
	return lines
}
