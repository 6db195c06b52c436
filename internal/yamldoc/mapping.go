package yamldoc

import (
	"reflect"
	"slices"
)

// Decode fills a struct from a mapping, by its fields' yaml tags. A field is a Value, another such struct
// or a slice of them, and an embedded Value is the mapping itself. What has another shape stays zero.
//
// yaml's own decoder, and so its KnInOrder, cannot do this job. It drops a whole mapping that repeats a
// key or has two <<, both of which kubectl accepts. It keeps no line for a key. And it compares every key
// with every other: a mapping of 50,000 keys took it 9 s, against 0.2 s here.
func Decode[T any](from Value) T {
	var decoded T
	decode(from, reflect.ValueOf(&decoded).Elem())
	return decoded
}

func decode(from Value, into reflect.Value) {
	switch {
	case !from.Written():
	case into.Type() == reflect.TypeFor[Value]():
		into.Set(reflect.ValueOf(from))
	case into.Kind() == reflect.Slice:
		items := from.Items()
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			decode(item, into.Index(i))
		}
	default:
		fields := from.Fields()
		for declared, target := range into.Fields() {
			if declared.Anonymous {
				decode(from, target)
			} else {
				decode(fields[declared.Tag.Get("yaml")], target)
			}
		}
	}
}

// KeysOf returns the keys that Decode reads into a T.
func KeysOf[T any]() []string {
	var keys []string
	for declared := range reflect.TypeFor[T]().Fields() {
		if !declared.Anonymous {
			keys = append(keys, declared.Tag.Get("yaml"))
		}
	}
	return keys
}

// Fields returns a mapping's values by key, merged ones included. Where a key repeats, the last counts.
func (v Value) Fields() map[string]Value {
	fields := make(map[string]Value)
	v.addFields(fields)
	return fields
}

// Get follows a path of keys through nested mappings.
func (v Value) Get(path ...string) Value {
	for _, key := range path {
		v = v.Fields()[key]
	}
	return v
}

// Texts returns the Text of each of a mapping's fields.
func (v Value) Texts() map[string]string {
	texts := map[string]string{}
	for key, field := range v.Fields() {
		texts[key] = field.Text()
	}
	return texts
}

// addFields adds the weakest first, so that what should win overwrites it.
func (v Value) addFields(fields map[string]Value) {
	if !v.IsMapping() {
		return
	}
	if !v.origin.LateMergeWins {
		for _, merged := range slices.Backward(v.Merged()) {
			merged.addFields(fields)
		}
	}
	for _, field := range v.InOrder() {
		if !field.isMerge() {
			fields[field.Key()] = field
		} else if v.origin.LateMergeWins {
			for _, merged := range slices.Backward(field.oneOrMany()) {
				merged.addFields(fields)
			}
		}
	}
}

// Merged returns what a mapping's << keys name, the strongest first.
func (v Value) Merged() []Value {
	var merged []Value
	for _, field := range v.InOrder() {
		if field.isMerge() {
			merged = append(merged, field.oneOrMany()...)
		}
	}
	return merged
}

// Repeat is a key that one mapping has twice.
type Repeat struct {
	Key             string
	FirstLine, Line int
}

// Repeats lists the repeated keys of the mapping itself. To override a merged key is no repeat.
func (v Value) Repeats() []Repeat {
	var repeats []Repeat
	firstLines := make(map[string]int)
	for _, field := range v.InOrder() {
		if first, seen := firstLines[field.Key()]; seen {
			repeats = append(repeats, Repeat{Key: field.Key(), FirstLine: first, Line: field.KeyLine()})
		} else if !field.isMerge() {
			firstLines[field.Key()] = field.KeyLine()
		}
	}
	return repeats
}

// InOrder returns the fields that are written in a mapping itself, a << among them.
func (v Value) InOrder() []Value {
	if !v.IsMapping() {
		return nil
	}
	fields := make([]Value, 0, len(v.node.Content)/2)
	for pair := range slices.Chunk(v.node.Content, 2) {
		field := v.child(pair[1])
		field.key = resolve(pair[0])
		fields = append(fields, field)
	}
	return fields
}

func (v Value) isMerge() bool { return v.key.ShortTag() == "!!merge" }

func (v Value) oneOrMany() []Value {
	if v.IsList() {
		return v.Items()
	}
	return []Value{v}
}
