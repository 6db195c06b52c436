package yamldoc

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Editor gathers changes to a file, and leaves every other byte as it is. Encoding a changed tree would not:
// it loses blank lines, indentation and line endings.
type Editor struct {
	file  []byte
	edits []edit
	// Err says why a change could not be made. The others must then not be applied.
	Err error
}

// edit replaces the bytes from start up to end.
type edit struct {
	start, end int
	text       string
}

// NewEditor takes the whole file that the values were parsed from.
func NewEditor(file []byte) *Editor { return &Editor{file: file} }

// Apply returns the file with the editors' changes, which must not overlap.
func Apply(file []byte, editors ...*Editor) []byte {
	var edits []edit
	for _, editor := range editors {
		edits = append(edits, editor.edits...)
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var edited []byte
	done := 0
	for _, one := range edits {
		edited = append(edited, file[done:max(one.start, done)]...)
		edited = append(edited, one.text...)
		done = max(one.end, done)
	}
	return append(edited, file[done:]...)
}

// owns reports whether a change of these children would change nothing else, and sets Err if not.
func (e *Editor) owns(parent Value, children ...Value) bool {
	for _, v := range append([]Value{parent}, children...) {
		isChild := v.node != parent.node
		if v.isShared || len(v.Merged()) > 0 || len(v.Repeats()) > 0 || isChild && holdsAnchor(v.node) {
			e.Err = cmp.Or(e.Err, fmt.Errorf(
				"line %d must change, and has an anchor, an alias or a repeated key: write it out once", v.Line()))
		}
	}
	return e.Err == nil
}

func holdsAnchor(node *yaml.Node) bool {
	return node.Anchor != "" || node.Alias != nil || slices.ContainsFunc(node.Content, holdsAnchor)
}

// Rename gives a field of the mapping another key.
func (e *Editor) Rename(mapping Value, from, to string) {
	if field := mapping.Get(from); e.owns(mapping) {
		e.replace(field.origin, field.key, styleOf(mapping).key(to))
	}
}

// Replace gives a field of the mapping another value.
func (e *Editor) Replace(mapping Value, key string, value any) {
	field, style := mapping.Get(key), styleOf(mapping)
	if !e.owns(mapping, field) {
		return
	}
	style.quotes = style.quotes || field.node.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0
	text := style.inline(value)
	if !field.Present() && field.node.Value == "" {
		text = " " + text // Nothing follows the colon yet.
	}
	e.replace(field.origin, field.node, text)
}

func (e *Editor) replace(in *origin, node *yaml.Node, text string) {
	e.edits = append(e.edits, edit{in.offset(node), in.end(e.file, node), text})
}

// Insert adds fields to a mapping, or as one item to a list. They go above a child and its comments.
func (e *Editor) Insert(parent, before Value, fields ...Field) {
	if len(fields) == 0 || !e.owns(parent) {
		return
	}
	at := before.start(e.file, parent)
	indent, isFirst := indentation(e.file, at)
	style := styleOf(parent, before)
	var lines []string
	switch {
	case parent.isFlow() && parent.IsList():
		lines = []string{style.inline(fields) + ","}
	case parent.isFlow():
		for _, field := range fields {
			lines = append(lines, style.field(field)+",")
		}
	case parent.IsList():
		lines = ItemLines(fields)
	default:
		lines = style.block(fields)
	}
	separator := " "
	if isFirst || !parent.isFlow() {
		if !isFirst {
			indent = strings.Repeat(" ", parent.node.Column-1) // The child shares its line with a dash.
		}
		separator = e.lineEnding(at) + indent
	}
	if isFirst {
		at = e.aboveComments(at, indent)
	}
	e.edits = append(e.edits, edit{at, at, strings.Join(lines, separator) + separator})
}

// lineEnding is that of the line above a byte.
func (e *Editor) lineEnding(at int) string {
	last := bytes.LastIndexAny(e.file[:at], "\r\n")
	if last > 0 && e.file[last-1] == '\r' && e.file[last] == '\n' {
		return "\r\n"
	}
	if last >= 0 {
		return string(e.file[last])
	}
	return "\n"
}

// aboveComments moves from the start of a line's text up to the first of the comments that lead it.
func (e *Editor) aboveComments(at int, indent string) int {
	for {
		above := bytes.TrimSuffix(e.file[:at-len(indent)], []byte(e.lineEnding(at)))
		start := bytes.LastIndexAny(above, "\r\n") + 1
		if !bytes.HasPrefix(above[start:], []byte(indent+"#")) {
			return at
		}
		at = start + len(indent)
	}
}

// Remove takes children out of a mapping or list, which must keep at least one. It passes over those that are
// not written. Outside brackets, one with a comment in it or above it is commented out. Call it once for a parent.
func (e *Editor) Remove(parent Value, doomed ...Value) {
	doomed = slices.DeleteFunc(slices.Clone(doomed), func(v Value) bool { return !v.Written() })
	if len(doomed) == 0 || !e.owns(parent, doomed...) {
		return
	}
	isKept := func(child Value) bool {
		return !slices.ContainsFunc(doomed, func(v Value) bool { return v.node == child.node })
	}
	children := append(parent.InOrder(), parent.Items()...)
	for i, child := range children {
		if isKept(child) {
			continue
		}
		start, end := child.start(e.file, parent), child.origin.end(e.file, child.node)
		lineEnd := end + len(restOfLine.Find(e.file[end:]))
		text := ""
		switch {
		case !parent.isFlow() && e.hasComment(start, lineEnd):
			end, text = lineEnd, e.commentedOut(start, lineEnd)
		case parent.isFlow() && i > 0 && !slices.ContainsFunc(children[i:], isKept):
			// The comma before it goes too, since none follows.
			start = parent.origin.end(e.file, parent.writtenChild(i-1))
		case parent.isFlow() || !slices.ContainsFunc(children[:i], isKept):
			// The next child, or its comment, moves up to this one's place, which may be beside a dash.
			end += len(gapToNext.Find(e.file[end:]))
		default:
			indent, _ := indentation(e.file, start)
			start -= len(indent) + len(e.lineEnding(start))
			end = lineEnd
		}
		e.edits = append(e.edits, edit{start, end, text})
	}
}

// hasComment may take a # in a string for a comment, which only keeps more text.
func (e *Editor) hasComment(start, end int) bool {
	indent, isFirst := indentation(e.file, start)
	return bytes.ContainsRune(e.file[start:end], '#') || isFirst && e.aboveComments(start, indent) != start
}

// commentedOut returns the bytes with a # in each line, in the column where they start.
func (e *Editor) commentedOut(start, end int) string {
	column := start - bytes.LastIndexAny(e.file[:start], "\r\n") - 1
	lineStart := regexp.MustCompile(fmt.Sprintf(`[\r\n]+ {0,%d}`, min(column, maxRepeat)))
	return "# " + lineStart.ReplaceAllString(string(e.file[start:end]), "$0# ")
}

// maxRepeat is the highest count that a regular expression may have.
const maxRepeat = 1000

var gapToNext = regexp.MustCompile(`^[ \t]*,?[ \t]*(#[^\r\n]*)?\s*`)

// Set writes a value at a path of keys below a mapping, and adds the keys that are missing. A key that the
// mapping itself lacks goes above the child before.
func (e *Editor) Set(mapping, before Value, value any, path []string) {
	key, deeper := path[0], path[1:] //nolint:gosec // A path has at least one key.
	field := mapping.Get(key)
	if children := field.InOrder(); len(deeper) > 0 && len(children) > 0 {
		e.Set(field, children[0], value, deeper)
		return
	}
	if len(deeper) > 0 && field.Present() && !field.IsMapping() {
		e.Err = cmp.Or(e.Err, fmt.Errorf("%s on line %d is not a map: put its keys on lines below it", key, field.Line()))
	}
	for _, inner := range slices.Backward(deeper) {
		value = []Field{{inner, value}}
	}
	if field.Written() {
		e.Replace(mapping, key, value)
	} else {
		e.Insert(mapping, before, Field{key, value})
	}
}
