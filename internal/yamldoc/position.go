package yamldoc

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// origin is the document that a value was read from.
type origin struct {
	Options
	text []byte
	root *yaml.Node
	// offsets has the byte of the file at which each node starts. It is nil until one is asked for.
	offsets map[*yaml.Node]int
}

// lineBreaks are the characters at which the parser starts a new line.
const lineBreaks = "\n\r\u0085\u2028\u2029"

func (o *origin) offset(node *yaml.Node) int {
	if o.offsets == nil {
		o.findOffsets()
	}
	return o.offsets[node]
}

// findOffsets turns lines and columns into bytes in one pass, since a whole file of JSON may be one line.
func (o *origin) findOffsets() {
	o.offsets = map[*yaml.Node]int{}
	at, line, column := 0, 1, 1
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		for at < len(o.text) && (line < node.Line || line == node.Line && column < node.Column) {
			character, size := utf8.DecodeRune(o.text[at:])
			if strings.ContainsRune(lineBreaks, character) && !bytes.HasPrefix(o.text[at:], []byte("\r\n")) {
				line, column = line+1, 0
			}
			at += size
			column++
		}
		o.offsets[node] = o.BytesBefore + at
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(o.root)
}

var (
	doubleQuoted   = regexp.MustCompile(`(?s)^[^"]*"(\\.|[^"\\])*"`)
	singleQuoted   = regexp.MustCompile(`^[^']*'(''|[^'])*'`)
	restOfLine     = regexp.MustCompile(`^[^\r\n]*`)
	closingBracket = regexp.MustCompile(`^(#[^\r\n]*|[^#\]}])*[\]}]`)
)

// end returns the byte after a node. The parser tells only where one starts.
func (o *origin) end(file []byte, node *yaml.Node) int {
	at := o.offset(node)
	if len(node.Content) > 0 {
		at = o.end(file, node.Content[len(node.Content)-1])
	}
	switch {
	case node.Style&yaml.FlowStyle != 0:
		return at + len(closingBracket.Find(file[at:]))
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return at + len(doubleQuoted.Find(file[at:]))
	case node.Style&yaml.SingleQuotedStyle != 0:
		return at + len(singleQuoted.Find(file[at:]))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at += len(restOfLine.Find(file[at:]))
	}
	// Any other scalar is written as it reads, but for the space between its words.
	for word := range strings.FieldsSeq(node.Value) {
		at += bytes.Index(file[at:], []byte(word)) + len(word)
	}
	return at
}

// start is where a field's key, or the dash of a list's item, is in the file.
func (v Value) start(file []byte, parent Value) int {
	if v.key != nil {
		return v.origin.offset(v.key)
	}
	at := v.origin.offset(v.node)
	for !parent.isFlow() && at > 0 {
		at = bytes.LastIndexByte(file[:at], '-')
		if _, isFirst := indentation(file, at); isFirst || at < 0 {
			break
		}
	}
	return at
}

// writtenChild is the value of a mapping's field or a list's item, with an alias left as it is.
func (v Value) writtenChild(index int) *yaml.Node {
	if v.IsMapping() {
		return v.node.Content[2*index+1]
	}
	return v.node.Content[index]
}

func (v Value) isFlow() bool { return v.node.Style&yaml.FlowStyle != 0 }

// indentation returns the spaces and tabs just before a byte, and whether the line starts with them.
func indentation(file []byte, at int) (spaces string, isFirst bool) {
	before := bytes.TrimRight(file[:max(at, 0)], " \t")
	isFirst = len(before) == 0 || before[len(before)-1] == '\n' || before[len(before)-1] == '\r'
	return string(file[len(before):max(at, 0)]), isFirst
}
