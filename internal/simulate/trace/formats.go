package trace

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// maxTitleLines is how far down the header may be.
const maxTitleLines = 50

// readSheet passes over titles until it meets a header or a JSON object.
func readSheet(text *bufio.Reader, options Options) (*sheet, error) {
	// If no line is a header, the error is about the one most like it.
	var nearest error
	bestScore := -1
	for line, titles := 1, 0; titles < maxTitleLines; line++ {
		content, err := text.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if content == "" {
			break
		}
		trimmed := strings.TrimSpace(content)
		switch {
		case trimmed == "":
			continue
		case strings.HasPrefix(trimmed, "{"):
			fromThisLine := io.MultiReader(strings.NewReader(content), text)
			return readJSONLines(bufio.NewReader(fromThisLine), line, options)
		case trimmed == "[" || strings.HasPrefix(trimmed, "[{"):
			return nil, lineError(line, "this is a JSON array: put one object on each line, as jq -c '.[]' does")
		}
		titles++
		for _, separator := range ",;\t|" {
			names, _ := newCSVReader(strings.NewReader(content), separator).Read()
			s, err := newSheet(names, options)
			if err == nil {
				return s, s.readRows(text, line, separator, names)
			}
			score := headerScore(names, options)
			if score > bestScore {
				nearest, bestScore = lineError(line, "%w", err), score
			}
		}
	}
	return nil, cmp.Or(nearest, errors.New("the trace is empty"))
}

// headerScore ranks lines by the columns that they name, and then by their width.
func headerScore(names []string, options Options) int {
	score := min(len(names), 999)
	for _, search := range searches(options) {
		score += 1000 * len(search.matches(names))
	}
	return score
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	// Tab-separated files seldom escape their quotes, and trimming would swallow their empty fields.
	reader.LazyQuotes = separator == '\t'
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// decoration is a comment or the code fence around something pasted.
func decoration(line string) bool {
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "```")
}

// maxRowBytes is above maxLineBytes, so that one long line gets the error that is meant for it.
const maxRowBytes = 2 * maxLineBytes

// rowReader limits one row, since an open quote makes the CSV reader gather lines without end.
type rowReader struct {
	input io.Reader
	// lastLine is where the previous row began, and used the bytes that were read after that row.
	lastLine, used int
}

func (r *rowReader) Read(buffer []byte) (int, error) {
	if r.used > maxRowBytes {
		return 0, lineError(r.lastLine+1, "no row ends within the limit of %d MiB: "+
			"close an open quote, or remove the blank lines", maxRowBytes>>20)
	}
	n, err := r.input.Read(buffer)
	r.used += n
	return n, err
}

func (s *sheet) readRows(text io.Reader, headerLine int, separator rune, names []string) error {
	width := len(names)
	s.pointIsDecimal = separator == ','
	limited := &rowReader{input: text, lastLine: headerLine}
	reader := newCSVReader(limited, separator)
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	for {
		row, err := reader.Read()
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return lineError(headerLine+malformed.StartLine,
				"%w: quote the whole field, and double the quotes inside it", malformed.Err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		line += headerLine
		limited.lastLine, limited.used = line, 0
		switch {
		case !slices.ContainsFunc(row, filled) || len(row) == 1 && decoration(row[0]):
			continue
		case slices.Equal(row, names):
			// Files that were joined, or appended to, repeat their header.
			continue
		case len(row) > width && slices.ContainsFunc(row[width:], filled):
			return lineError(line, "%d fields under a header of %d: quote any value that holds a %q",
				len(row), width, separator)
		case reader.LazyQuotes && slices.ContainsFunc(row, swallowedRows):
			return lineError(line, "a quote is opened and not closed on this line: close it or remove it")
		}
		err = s.add(line, func(c *column) string {
			if c.index >= len(row) {
				return ""
			}
			return row[c.index]
		})
		if err != nil {
			return err
		}
	}
}

func swallowedRows(cell string) bool {
	return strings.Contains(cell, "\n") && strings.Contains(cell, "\t")
}
