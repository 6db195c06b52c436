// Package yamldoc reads the YAML that people write, manifests and workloads files, into structs whose
// values know their lines, and edits it in place. No error of it quotes a value, which may be a secret.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is ReadText's error for input over its limit.
var ErrTooLarge = errors.New("over the limit")

// ReadText returns the input as UTF-8. PowerShell's > writes UTF-16, and Notepad a byte order mark.
func ReadText(input io.Reader, maxMiB int) ([]byte, error) {
	maxBytes := maxMiB << 20
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, int64(maxBytes)+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%w of %d MiB", ErrTooLarge, maxMiB)
	}
	return text, err
}

// Options says where a text lies in its file, and whose reading of it counts.
type Options struct {
	// LinesBefore is added to every line, and BytesBefore to every place that an Editor changes.
	LinesBefore, BytesBefore int
	// LateMergeWins follows kubectl, where << overrides the keys written above it. By the YAML
	// specification, a mapping's own keys always win.
	LateMergeWins bool
}

// SyntaxError says where a text stops being YAML.
type SyntaxError struct {
	Line   int
	Reason string
	// UnknownAnchor means that the line has an alias which names no anchor.
	UnknownAnchor bool
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Parse returns the documents that are not empty, up to the first syntax error. Each must pass
// Budget.Spend before anything else is asked of it.
func Parse(text []byte, options Options) ([]Value, *SyntaxError) {
	var documents []Value
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			syntax := newSyntaxError(text, err)
			syntax.Line += options.LinesBefore
			return documents, syntax
		}
		root := Value{node: resolve(document.Content[0]), origin: &origin{Options: options, text: text, root: &document}}
		if root.Present() {
			documents = append(documents, root)
		}
	}
}

var (
	errorPrefix   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func newSyntaxError(text []byte, err error) *SyntaxError {
	// This is the parser's one message that quotes the input, and a password may start with a star.
	if match := unknownAnchor.FindStringSubmatch(err.Error()); match != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+match[1]))
		line := 1 + bytes.Count(before, []byte("\n"))
		return &SyntaxError{Line: line, Reason: "an alias in this document names no anchor", UnknownAnchor: true}
	}
	line := 1
	if match := errorPrefix.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
		line, _ = strconv.Atoi(match[1])
	}
	return &SyntaxError{Line: line, Reason: errorPrefix.ReplaceAllString(err.Error(), "")}
}

// maxDepth is far above any real nesting, and ends a value that holds an alias of itself.
const maxDepth = 1000

// Budget bounds the work that aliases cause: forty lines of them can stand for billions of values.
type Budget struct{ Values int }

// Spend counts a document's values, with aliases expanded. If they are too many or too deep, it returns
// false and the line of the anchor, or else the value, at which that happened.
func (b *Budget) Spend(document Value) (line int, ok bool) {
	culprit := b.spend(document.node, 0)
	if culprit == nil {
		return 0, true
	}
	return document.child(culprit).Line(), false
}

func (b *Budget) spend(node *yaml.Node, depth int) (culprit *yaml.Node) {
	b.Values--
	if b.Values < 0 || depth > maxDepth {
		return node
	}
	if node.Alias != nil && b.spend(node.Alias, depth+1) != nil {
		return node
	}
	for _, child := range node.Content {
		if culprit := b.spend(child, depth+1); culprit != nil {
			return culprit
		}
	}
	return nil
}
