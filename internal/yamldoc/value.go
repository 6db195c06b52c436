package yamldoc

import (
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Value is a part of a document, as it was written. The zero Value is one that was left out.
type Value struct {
	node *yaml.Node
	// key is nil unless the value is a field of a mapping.
	key    *yaml.Node
	origin *origin
	// isShared means that the value, or one around it, has an anchor. So it may stand in several places.
	isShared bool
}

func (v Value) child(node *yaml.Node) Value {
	node = resolve(node)
	return Value{node: node, origin: v.origin, isShared: v.isShared || node.Anchor != ""}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

// Written reports whether the value is in the document, even as a null.
func (v Value) Written() bool { return v.node != nil }

// Present is false for a null too, which Kubernetes drops as if it were not written.
func (v Value) Present() bool { return v.Written() && v.node.ShortTag() != "!!null" }

// IsScalar reports whether this is a string, a number or a boolean.
func (v Value) IsScalar() bool { return v.Present() && v.node.Kind == yaml.ScalarNode }

// IsList reports whether this is a sequence.
func (v Value) IsList() bool { return v.Present() && v.node.Kind == yaml.SequenceNode }

// IsMapping reports whether this is a mapping.
func (v Value) IsMapping() bool { return v.Present() && v.node.Kind == yaml.MappingNode }

// Line is where the value starts, or zero if it is not written.
func (v Value) Line() int {
	if !v.Written() {
		return 0
	}
	return v.origin.LinesBefore + v.node.Line
}

// Key is the name of a mapping's field.
func (v Value) Key() string {
	if v.key == nil {
		return ""
	}
	return v.key.Value
}

// KeyLine is the line of a field's key, which is above that of a nested mapping or list.
func (v Value) KeyLine() int { return Value{node: v.key, origin: v.origin}.Line() }

// Items returns the entries of a list, and none for anything else.
func (v Value) Items() []Value {
	if !v.IsList() {
		return nil
	}
	items := make([]Value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(node)
	}
	return items
}

// Text returns a scalar as it was typed, so 0.50 and 007 keep their zeros. Anything else is "".
func (v Value) Text() string {
	if !v.IsScalar() {
		return ""
	}
	return v.node.Value
}

// HasCustomTag is true of a value that starts with a single !, as an unquoted password may.
func (v Value) HasCustomTag() bool { return v.Written() && !strings.HasPrefix(v.node.ShortTag(), "!!") }

// IsString follows kubectl, which reads YAML 1.1: there, a bare yes or off is a boolean.
func (v Value) IsString() bool {
	if !v.IsScalar() || slices.Contains([]string{"!!int", "!!float", "!!bool"}, v.node.ShortTag()) {
		return false
	}
	bare := v.node.Style == 0
	return !bare || v.node.Decode(new(bool)) != nil
}

// Count returns a whole number that is not negative, and that fits Kubernetes' 32 bits.
func (v Value) Count() (int, bool) {
	var number float64
	if !v.IsScalar() || v.node.Decode(&number) != nil {
		return 0, false
	}
	if number != math.Trunc(number) || number < 0 || number > math.MaxInt32 {
		return 0, false
	}
	return int(number), true
}
