package workloadfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

const (
	maxWork = 1_000_000
	// maxMergeDepth also ends a mapping that merges itself.
	maxMergeDepth = 8
	// maxFields is far above any real mapping, and keeps the search for repeated keys quick.
	maxFields = 256
)

var (
	syntaxError   = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	plainKey      = regexp.MustCompile(`^[\w.-]{1,64}$`)
)

// documents returns the root of each document that is not empty, up to the first syntax error.
func (p *parser) documents(content []byte) (roots []*yaml.Node) {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots
		} else if err != nil {
			p.failSyntax(content, err)
			return roots
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			roots = append(roots, document.Content[0])
		}
	}
}

func (p *parser) failSyntax(content []byte, err error) {
	line, text := 1, "it cannot be read"
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1])
		text = match[2]
	}
	// The library quotes the anchor's name, which may be a password that starts with a star.
	if match := unknownAnchor.FindStringSubmatch(text); match != nil {
		before, _, _ := bytes.Cut(content, []byte("*"+match[1]))
		p.fail(1+bytes.Count(before, []byte("\n")), "this alias has no anchor: define it first, or quote a value that starts with *")
		return
	}
	p.fail(max(line, 1), "not valid YAML here or just below (%s): save the file as UTF-8, indent with spaces, and quote values that hold punctuation", text)
}

type field struct {
	key   string
	line  int
	value *yaml.Node
}

type fields []field

func (all fields) get(key string) (field, bool) {
	if i := slices.IndexFunc(all, func(f field) bool { return f.key == key }); i >= 0 {
		return all[i], true
	}
	return field{}, false
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// mapping returns a node's fields, with aliases and merge keys applied.
func (p *parser) mapping(node *yaml.Node, what, fix string) (all fields, ok bool) {
	if resolve(node).Kind != yaml.MappingNode {
		p.fail(node.Line, "%s must be a mapping: %s", what, fix)
		return nil, false
	}
	p.collect(&all, resolve(node), 0)
	return all, p.work <= maxWork
}

// collect adds the keys that are not yet there, so a mapping's own keys win over merged ones.
func (p *parser) collect(all *fields, node *yaml.Node, depth int) {
	if p.work += 1 + len(node.Content)/2; p.work > maxWork {
		return
	}
	if node.Kind != yaml.MappingNode || depth > maxMergeDepth {
		p.fail(node.Line, "<< must merge mappings, at most %d deep: write the keys out", maxMergeDepth)
		return
	}
	own := len(*all)
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		earlier := slices.IndexFunc(*all, func(f field) bool { return f.key == key.Value })
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case len(*all) == maxFields:
			p.fail(node.Line, "this mapping has over %d keys: check its indentation", maxFields)
			return
		case earlier >= own:
			p.fail(key.Line, `%s is already set on line %d: remove one, or start a new entry with "- "`, shown(key.Value), (*all)[earlier].line)
		case earlier < 0:
			*all = append(*all, field{key.Value, key.Line, value})
		}
	}
	for _, other := range merged {
		p.collect(all, resolve(other), depth+1)
	}
}

// allow reports the keys that are not among names, and whether all were.
func (p *parser) allow(all fields, names ...string) (known bool) {
	known = true
	for _, f := range all {
		if slices.Contains(names, f.key) {
			continue
		}
		known = false
		fix := "the keys here are " + strings.Join(names, ", ")
		for _, name := range names {
			if len(f.key) <= 2*len(name) && levenshtein.ComputeDistance(strings.ToLower(f.key), strings.ToLower(name)) <= len(name)/4 {
				fix = "did you mean " + name + "?"
			}
		}
		p.fail(f.line, "unknown key %s: %s", shown(f.key), fix)
	}
	return known
}

// scalar returns a value as it was typed, so 5, 0.50 and 007 need no quotes.
func (p *parser) scalar(f field) (text string, ok bool) {
	switch tag := f.value.ShortTag(); {
	case f.value.Kind != yaml.ScalarNode:
		p.fail(f.line, "%s must be one value: separate several with commas, and quote a value that starts with [ or {", shown(f.key))
	case tag == "!!null" || f.value.Value == "" || !strings.HasPrefix(tag, "!!"):
		p.fail(f.line, "%s has no value: give one or remove the key, and quote a value that starts with #, & or !", shown(f.key))
	default:
		return f.value.Value, true
	}
	return "", false
}

// shown names a key. One that is not a plain word is cut short: it may be a key and its secret value
// with no space between them.
func shown(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	if i := strings.IndexAny(key, ":="); i >= 0 {
		key = key[:i+1] + "..."
	}
	return fmt.Sprintf("%.64q", key)
}
