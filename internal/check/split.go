package check

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
)

var (
	separatorPattern  = regexp.MustCompile(`^---(\s|$)`)
	jsonStringPattern = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	// jsonEscapePattern takes half of a surrogate pair whole, and two characters of any other escape.
	jsonEscapePattern = regexp.MustCompile(`\\(u[dD][89a-fA-F]..|.)`)
)

// splitDocuments cuts a series of JSON values apart, and YAML before each "---" line. It drops no byte.
//
// apimachinery's YAMLReader does not serve: at a line such as "--- !!map" or "--- {a: b}" it fails,
// quotes the line, and loses the document above it.
func splitDocuments(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start := 0
		if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
			decoder := json.NewDecoder(bytes.NewReader(text))
			for decoder.Decode(new(struct{})) == nil {
				end := int(decoder.InputOffset())
				if !yield(jsonAsYAML(text[start:end])) {
					return
				}
				start = end
			}
		}
		end := start
		for line := range bytes.Lines(text[start:]) {
			if end > start && separatorPattern.Match(line) {
				if !yield(text[start:end]) {
					return
				}
				start = end
			}
			end += len(line)
		}
		yield(text[start:])
	}
}

// jsonAsYAML removes what JSON allows and the YAML parser does not: tabs, \/ and surrogate pairs.
// Every value starts at the same byte as before, so that an edit of the original finds it.
func jsonAsYAML(text []byte) []byte {
	spaced := bytes.ReplaceAll(text, []byte("\t"), []byte(" "))
	return jsonStringPattern.ReplaceAllFunc(spaced, func(quoted []byte) []byte {
		plain := jsonEscapePattern.ReplaceAllFunc(quoted, escapeAsYAML)
		return append(plain, bytes.Repeat([]byte(" "), len(quoted)-len(plain))...)
	})
}

func escapeAsYAML(escape []byte) []byte {
	switch {
	case string(escape) == `\/`:
		return []byte("/")
	case len(escape) == len(`\ud800`):
		return []byte(`\ufffd`)
	}
	return escape
}
