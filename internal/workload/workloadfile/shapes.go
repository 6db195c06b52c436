package workloadfile

import (
	"maps"
	"slices"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

// checkMapping reports whether the value is a mapping, and notes the keys that it repeats.
func (p *parser) checkMapping(value yamldoc.Value, what, fix string) bool {
	if !value.IsMapping() {
		p.mistakes.add(value.Line(), "%s must be a mapping: %s", what, fix)
		return false
	}
	for _, repeat := range value.Repeats() {
		p.mistakes.add(repeat.Line, `%s is already set on line %d: remove one, or start a new entry with "- "`,
			shown(repeat.Key), repeat.FirstLine)
	}
	for _, merged := range value.Merged() {
		p.checkMapping(merged, "what << merges", "write the keys out")
	}
	return true
}

// decodeKnown decodes a mapping, and reports each key that T has no field for.
func decodeKnown[T any](p *parser, mapping yamldoc.Value) T {
	known := yamldoc.KeysOf[T]()
	fields := mapping.Fields()
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, key) {
			p.mistakes.add(fields[key].KeyLine(), "unknown key %s: %s", shown(key), suggest(key, known))
		}
	}
	return yamldoc.Decode[T](mapping)
}

// readScalar returns a value as it was typed, so numbers need no quotes.
func (p *parser) readScalar(field yamldoc.Value) (text string, ok bool) {
	switch {
	case field.IsList(), field.IsMapping():
		p.mistakes.add(field.KeyLine(), "%s must be one value: separate several with commas, "+
			"and quote a value that starts with [ or {", shown(field.Key()))
	case field.Text() == "", field.HasCustomTag():
		p.mistakes.add(field.KeyLine(), "%s has no value: give one or remove the key, "+
			"and quote a value that starts with #, & or !", shown(field.Key()))
	default:
		return field.Text(), true
	}
	return "", false
}
