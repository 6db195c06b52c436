package check

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

const (
	maxDocuments = 100_000
	// maxValues limits one document, since each value takes some 200 bytes once parsed.
	maxValues = 500_000

	// Aliases may expand a document aliasGrowth-fold: always to minExpanded values, and never past maxExpanded.
	aliasGrowth = 100
	minExpanded = 1000
	maxExpanded = 4 * maxValues
)

var templatePattern = regexp.MustCompile(`(?m)(^|:|-)[ \t]*\{\{`)

// readDocuments parses each document apart, as kubectl does, so that a broken one hides no other.
func (c *checker) readDocuments(file string, text []byte) {
	at := place{file: file, line: 1}
	count := 0
	for document := range splitDocuments(text) {
		count++
		if count > maxDocuments {
			c.add(Error, at, advice{
				rule:        "too-large",
				problem:     fmt.Sprintf("the input has over %d documents", maxDocuments),
				consequence: "The rest was not checked.",
				fix:         "Split it into smaller files.",
			})
			return
		}
		if c.overLimit() {
			return
		}
		c.readDocument(at, document)
		at.line += bytes.Count(document, []byte("\n"))
	}
}

func (c *checker) readDocument(at place, text []byte) {
	written := countValues(text)
	if written > maxValues {
		c.add(Error, at, advice{
			rule:        "too-large",
			problem:     fmt.Sprintf("the document has over %d values", maxValues),
			consequence: notChecked,
			fix:         "Split it into several documents.",
		})
		return
	}
	if bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		c.add(Error, at, advice{
			rule:        "unreadable",
			problem:     "this is not UTF-8 text",
			consequence: notChecked,
			fix:         "Save it as UTF-8.",
		})
		return
	}
	roots, syntax := yamldoc.Parse(text, yamldoc.Options{LinesBefore: at.line - 1, LateMergeWins: true})
	for _, root := range roots {
		budget := yamldoc.Budget{Values: min(minExpanded+aliasGrowth*written, maxExpanded)}
		_, fits := budget.Spend(root)
		if !fits {
			c.add(Error, at, advice{
				rule:        "too-large",
				problem:     "the document's aliases or nesting expand too far",
				consequence: notChecked,
				fix:         "Write the repeated parts out.",
			})
			return
		}
		c.readManifest(at.file, root)
	}
	if syntax != nil {
		c.add(Error, at.at(syntax.Line), advice{
			rule:        "syntax",
			problem:     "not valid YAML: " + syntax.Reason,
			consequence: "The document was not checked, and kubectl will refuse it.",
			fix:         syntaxFix(text, syntax),
		})
	}
}

// countValues estimates a document's values from its punctuation, before any memory is spent.
func countValues(text []byte) int {
	count := 0
	for _, mark := range []string{",", ":", "[", "{", "?"} {
		count += bytes.Count(text, []byte(mark))
	}
	// A dash starts an item only before what YAML takes for a space or a line break.
	for _, space := range " \t\n\r\u0085\u2028\u2029" {
		count += bytes.Count(text, []byte("-"+string(space)))
	}
	return count
}

func syntaxFix(text []byte, syntax *yamldoc.SyntaxError) string {
	switch {
	case syntax.UnknownAnchor:
		return "Define the anchor in the same document, or quote a value that starts with *."
	case templatePattern.Match(text):
		return "This looks like a template. Render it first: helm template CHART | inferscale check -"
	case bytes.Contains(text, []byte("\n\t")):
		return "Indent with spaces, not tabs."
	case bytes.Contains(text, []byte("\u00a0")):
		return "Replace the no-break spaces, which text copied from a web page has, with plain ones."
	case bytes.Contains(text, []byte("```")):
		return "Remove the Markdown fence (```) around the manifest."
	}
	return "Correct the syntax at or just after this line."
}
