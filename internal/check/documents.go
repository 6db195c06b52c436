package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxValues limits one document, since each value takes some 200 bytes once parsed.
const maxValues = 500_000

var (
	yamlErrorPattern  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	jsonEscapePattern = regexp.MustCompile(`\\(u[dD][89a-fA-F]..|.)`)
	templatePattern   = regexp.MustCompile(`(?m)(^|:|-)[ \t]*\{\{`)
)

// readDocuments parses each document apart, as kubectl does, so that a broken one hides no other.
func (c *checker) readDocuments(file string, data []byte) {
	line, documents := 1, 0
	for document := range splitDocuments(data) {
		if documents++; documents > maxObjects {
			c.add(Error, place{file: file, line: line}, advice{
				"too-large", fmt.Sprintf("the input has over %d documents", maxObjects), "The rest was not checked.", "Split it into smaller files.",
			})
			return
		}
		if c.full() {
			return
		}
		c.readDocument(place{file: file, line: line}, document)
		line += bytes.Count(document, []byte("\n"))
	}
}

// splitDocuments cuts a series of JSON values apart, and YAML before each "---" line.
func splitDocuments(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			decoder, start := json.NewDecoder(bytes.NewReader(data)), int64(0)
			for decoder.Decode(new(struct{})) == nil {
				if !yield(jsonAsYAML(data[start:decoder.InputOffset()])) {
					return
				}
				start = decoder.InputOffset()
			}
			data = data[start:]
		}
		start, end := 0, 0
		for line := range bytes.Lines(data) {
			rest, marker := bytes.CutPrefix(line, []byte("---"))
			if marker && end > start && (len(rest) == 0 || strings.IndexByte(" \t\r\n", rest[0]) >= 0) {
				if !yield(data[start:end]) {
					return
				}
				start = end
			}
			end += len(line)
		}
		yield(data[start:])
	}
}

// jsonAsYAML removes the little that JSON allows and the YAML parser does not.
func jsonAsYAML(value []byte) []byte {
	return jsonEscapePattern.ReplaceAllFunc(bytes.ReplaceAll(value, []byte("\t"), []byte(" ")), func(escape []byte) []byte {
		switch escape[1] {
		case '/':
			return []byte("/")
		case 'u':
			if len(escape) > 2 {
				return []byte(`\ufffd`)
			}
		}
		return escape
	})
}

func (c *checker) readDocument(at place, document []byte) {
	tooLarge := advice{
		"too-large", fmt.Sprintf("the document has over %d values", maxValues),
		"It was not checked.", "Split it into several documents.",
	}
	written := countValues(document)
	if written > maxValues {
		c.add(Error, at, tooLarge)
		return
	}
	if bytes.IndexByte(document, 0) >= 0 || !utf8.Valid(document) {
		c.add(Error, at, advice{"unreadable", "this is not UTF-8 text", "It was not checked.", "Save it as UTF-8."})
		return
	}
	decoder := yaml.NewDecoder(bytes.NewReader(document))
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			c.cannotParse(at, document, err)
			return
		}
		// Every later walk is bounded by this, and by no more than the document's size warrants.
		if budget := min(1000+100*written, 4*maxValues); !fits(&root, &budget, 0) {
			tooLarge.problem, tooLarge.fix = "the document's aliases or nesting expand too far", "Write the repeated parts out."
			c.add(Error, at, tooLarge)
			return
		}
		for _, content := range root.Content {
			c.readObject(at.file, newValue(content, at.line-1))
		}
	}
}

// countValues estimates a document's values from its punctuation, before any memory is spent.
func countValues(document []byte) int {
	count := 0
	for _, mark := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
		count += bytes.Count(document, []byte(mark))
	}
	return count
}

// fits reports whether the node, with its aliases expanded, stays within the budget.
func fits(node *yaml.Node, budget *int, depth int) bool {
	const maxDepth = 1000
	if *budget--; *budget < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return fits(node.Alias, budget, depth+1)
	}
	for _, child := range node.Content {
		if !fits(child, budget, depth+1) {
			return false
		}
	}
	return true
}

func (c *checker) cannotParse(at place, document []byte, err error) {
	problem, fix := err.Error(), "Correct the syntax at or just after this line."
	if match := yamlErrorPattern.FindStringSubmatch(problem); match != nil {
		line, _ := strconv.Atoi(match[1])
		problem, at.line = problem[len(match[0]):], at.line+max(line-1, 0)
	}
	switch {
	case templatePattern.Match(document):
		fix = "This looks like a template. Render it first: helm template CHART | inferscale check -"
	case bytes.Contains(document, []byte("\n\t")):
		fix = "Indent with spaces, not tabs."
	case bytes.Contains(document, []byte("\u00a0")):
		fix = "Replace the no-break spaces, which text copied from a web page has, with plain ones."
	case bytes.Contains(document, []byte("```")):
		fix = "Remove the Markdown fence (```) around the manifest."
	}
	// This is the parser's one message that quotes the input, and a password may start with a star.
	if strings.Contains(problem, "anchor '") {
		problem, fix = "an alias in this document names no anchor", "Define the anchor in the same document, or quote a value that starts with *."
	}
	c.add(Error, at, advice{"syntax", "not valid YAML: " + problem, "The document was not checked, and kubectl will refuse it.", fix})
}
