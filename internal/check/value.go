package check

import (
	"iter"
	"math"
	"slices"

	"go.yaml.in/yaml/v3"
)

// value is a part of a document, seen through its aliases and merge keys. Decoding into structs
// would lose lines and quoting, and the decoder's errors quote values. The zero value is absent.
type value struct {
	node *yaml.Node
	// offset is the number of lines before the document.
	offset int
}

func newValue(node *yaml.Node, offset int) value {
	if node.Alias != nil {
		node = node.Alias
	}
	// Kubernetes drops a null as if it were not written.
	if node.ShortTag() == "!!null" {
		return value{}
	}
	return value{node, offset}
}

func (v value) present() bool { return v.node != nil }

func (v value) is(kind yaml.Kind) bool { return v.present() && v.node.Kind == kind }

func (v value) line() int {
	if !v.present() {
		return 0
	}
	return v.offset + v.node.Line
}

// entries yields a mapping's keys and values in order of writing, merged ones included. Where a key
// repeats, the last counts.
func (v value) entries() iter.Seq2[value, value] {
	return func(yield func(value, value) bool) { v.walk(yield) }
}

func (v value) walk(yield func(value, value) bool) bool {
	for i := 0; v.is(yaml.MappingNode) && i+1 < len(v.node.Content); i += 2 {
		key, item := newValue(v.node.Content[i], v.offset), newValue(v.node.Content[i+1], v.offset)
		if v.node.Content[i].ShortTag() != "!!merge" {
			if !yield(key, item) {
				return false
			}
			continue
		}
		for _, merged := range slices.Backward(append(item.items(), item)) {
			if !merged.walk(yield) {
				return false
			}
		}
	}
	return true
}

// repeatedKey returns the second writing of a key in the mapping itself.
func (v value) repeatedKey() value {
	seen := map[string]bool{}
	for i := 0; v.is(yaml.MappingNode) && i < len(v.node.Content); i += 2 {
		key := newValue(v.node.Content[i], v.offset)
		if seen[key.text()] && key.text() != "<<" {
			return key
		}
		seen[key.text()] = true
	}
	return value{}
}

func (v value) get(path ...string) value {
	for _, name := range path {
		var found value
		for key, item := range v.entries() {
			if key.text() == name {
				found = item
			}
		}
		v = found
	}
	return v
}

func (v value) items() []value {
	if !v.is(yaml.SequenceNode) {
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = newValue(node, v.offset)
	}
	return items
}

func (v value) text() string {
	if !v.is(yaml.ScalarNode) {
		return ""
	}
	return v.node.Value
}

// isString follows kubectl, which reads YAML 1.1: there, a bare yes or off is a boolean.
func (v value) isString() bool {
	if !v.is(yaml.ScalarNode) || slices.Contains([]string{"!!int", "!!float", "!!bool"}, v.node.ShortTag()) {
		return false
	}
	return v.node.Style != 0 || !slices.Contains([]string{
		"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "n", "N", "no", "No", "NO", "off", "Off", "OFF",
	}, v.node.Value)
}

// count returns a whole number that is not negative.
func (v value) count() (int, bool) {
	var number float64
	if !v.is(yaml.ScalarNode) || v.node.Decode(&number) != nil || number != math.Trunc(number) || number < 0 || number > math.MaxInt32 {
		return 0, false
	}
	return int(number), true
}
