package check

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

// With its aliases expanded, a document may have minExpanded values, and expandedPerByte more for each of its bytes.
const minExpanded, expandedPerByte = 1000, 10

var templatePattern = regexp.MustCompile(`(?m)(^|:|-)[ \t]*\{\{`)

// readDocuments parses each document apart, as kubectl does, so that a broken one hides no other.
func (c *checker) readDocuments(file string, text []byte) {
	at := place{file: file, line: 1}
	offset := 0
	for document := range splitDocuments(text) {
		c.readDocument(at, offset, document)
		offset += len(document)
		at.line += bytes.Count(document, []byte("\n"))
	}
}

func (c *checker) readDocument(at place, offset int, text []byte) {
	if bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		c.add(Error, at, advice{
			rule:        "unreadable",
			problem:     "this is not UTF-8 text",
			consequence: notChecked,
			fix:         "Save it as UTF-8.",
		})
		return
	}
	roots, syntax := yamldoc.Parse(text, yamldoc.Options{LinesBefore: at.line - 1, BytesBefore: offset, LateMergeWins: true})
	for _, root := range roots {
		budget := yamldoc.Budget{Values: minExpanded + expandedPerByte*len(text)}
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
