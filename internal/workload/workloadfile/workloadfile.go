// Package workloadfile reads the file of serve --workloads: workloads to sample without a KEDA trigger.
package workloadfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
)

const (
	// maxBytes holds 10,000 ordinary entries, and is four times what a ConfigMap does.
	maxBytes = 4 << 20
	// maxShown keeps a file that is wrong throughout from filling the log.
	maxShown = 100
)

// Entry is one workload of the file.
type Entry struct {
	Line int
	workload.Ref
}

// Read returns the file's entries. Its error lists every mistake with its line, and quotes no value.
func Read(path string) ([]Entry, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: split its workloads between several inferscales", path, maxBytes>>20)
	}
	entries, mistakes := parse(content)
	if len(mistakes) > 0 {
		return nil, report(path, mistakes)
	}
	return entries, nil
}

type mistake struct {
	line int
	text string
}

func report(path string, mistakes []mistake) error {
	slices.SortStableFunc(mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var out strings.Builder
	out.WriteString("the file is not valid:")
	for _, m := range mistakes[:min(len(mistakes), maxShown)] {
		fmt.Fprintf(&out, "\n%s:%d: %s", path, m.line, m.text)
	}
	if more := len(mistakes) - maxShown; more > 0 {
		fmt.Fprintf(&out, "\nand %d more", more)
	}
	return errors.New(out.String())
}

type parser struct {
	entries  []Entry
	mistakes []mistake
	// reported keeps a mistake under an anchor from being listed for each alias.
	reported map[mistake]bool
	// firstLine maps namespace/name to the line of its entry.
	firstLine map[string]int
	// work counts the keys that were read, of which aliases can make far more than the file holds.
	work int
}

func parse(content []byte) ([]Entry, []mistake) {
	p := &parser{reported: make(map[mistake]bool), firstLine: make(map[string]int)}
	documents := p.documents(content)
	if len(documents)+len(p.mistakes) == 0 {
		p.fail(1, "the file is empty: list entries under workloads, or write workloads: []")
	}
	for _, document := range documents {
		p.readDocument(document)
	}
	if p.work > maxWork {
		return nil, []mistake{{1, fmt.Sprintf("aliases expand to over %d keys: use fewer", maxWork)}}
	}
	return p.entries, p.mistakes
}

func (p *parser) fail(line int, format string, args ...any) {
	if m := (mistake{line, fmt.Sprintf(format, args...)}); !p.reported[m] {
		p.reported[m] = true
		p.mistakes = append(p.mistakes, m)
	}
}

func (p *parser) readDocument(node *yaml.Node) {
	top, ok := p.mapping(node, "the file", "start it with workloads: and list the entries under that")
	if !ok {
		return
	}
	if kind, isManifest := top.get("kind"); isManifest {
		p.fail(kind.line, "this is a Kubernetes manifest: give a file that starts with workloads:")
		return
	}
	known := p.allow(top, "workloads")
	list, ok := top.get("workloads")
	switch {
	case !ok && known:
		p.fail(node.Line, "workloads is missing: list the entries under it")
	case !ok:
	case list.value.Kind != yaml.SequenceNode:
		p.fail(list.line, `workloads must be a list: start each entry with "- ", or write workloads: []`)
	default:
		for _, item := range list.value.Content {
			p.readEntry(item)
		}
	}
}

func (p *parser) readEntry(node *yaml.Node) {
	entry, ok := p.mapping(node, "an entry", "give it a namespace, a name and a trigger")
	if !ok {
		return
	}
	p.allow(entry, "namespace", "name", "scaleTargetRef", "trigger", "env")
	ref := workload.Ref{
		Namespace: p.name(entry, node.Line, "namespace", validation.IsDNS1123Label),
		Name:      p.name(entry, node.Line, "name", validation.IsDNS1123Subdomain),
	}
	ref.Target = p.readTarget(entry, ref.Name)
	ref.Metadata = p.readTrigger(entry, node.Line)

	id := ref.Namespace + "/" + ref.Name
	if first, repeated := p.firstLine[id]; repeated {
		p.fail(node.Line, "%s is already listed on line %d: remove one, or give it another name and the same scaleTargetRef", id, first)
	} else if ref.Namespace != "" && ref.Name != "" {
		p.firstLine[id] = node.Line
	}
	p.entries = append(p.entries, Entry{node.Line, ref})
}

// name reads a required Kubernetes name, or returns "" after reporting why not.
func (p *parser) name(parent fields, line int, key string, problems func(string) []string) string {
	f, ok := parent.get(key)
	if !ok {
		p.fail(line, "%s is missing: add it", key)
		return ""
	}
	text, ok := p.scalar(f)
	if text = strings.TrimSpace(text); ok && len(problems(text)) > 0 {
		p.fail(f.line, "%s is not a valid Kubernetes name: use lowercase letters, digits and '-'", key)
		return ""
	}
	return text
}

// readTarget has the defaults of a ScaledObject, and the entry's name if there is no scaleTargetRef.
func (p *parser) readTarget(entry fields, name string) *workload.ScaleTarget {
	target := &workload.ScaleTarget{APIVersion: "apps/v1", Kind: "Deployment", Name: name}
	given, ok := entry.get("scaleTargetRef")
	if !ok {
		return target
	}
	reference, ok := p.mapping(given.value, "scaleTargetRef", "write it as {kind: Deployment, name: NAME}")
	if !ok {
		return target
	}
	p.allow(reference, "apiVersion", "kind", "name")
	target.Name = p.name(reference, given.line, "name", validation.IsDNS1123Subdomain)
	read := func(key string, into *string) {
		if f, ok := reference.get(key); ok {
			text, _ := p.scalar(f)
			*into = cmp.Or(strings.TrimSpace(text), *into)
		}
	}
	read("apiVersion", &target.APIVersion)
	read("kind", &target.Kind)
	return target
}

// readTrigger returns the metadata as KEDA would send it, with FromEnv keys looked up in the entry's env.
func (p *parser) readTrigger(entry fields, line int) map[string]string {
	given, ok := entry.get("trigger")
	if !ok {
		p.fail(line, "trigger is missing: put the trigger's keys, such as queueSource, under it")
		return nil
	}
	keys, ok := p.mapping(given.value, "trigger", "put its keys, such as queueSource: redis, on indented lines under it")
	if !ok {
		return nil
	}
	var env fields
	if f, ok := entry.get("env"); ok {
		env, _ = p.mapping(f.value, "env", "write it as {NAME: value}")
	}
	metadata, unread := make(map[string]string, len(keys)), make(map[string]bool)
	for _, f := range keys {
		text, ok := p.scalar(f)
		if _, near := catalog.Schema().NearKey(f.key); !ok && !near {
			continue
		}
		if ok && strings.HasSuffix(f.key, "FromEnv") {
			text, ok = p.lookUp(env, f, text)
		}
		if metadata[f.key] = text; !ok {
			// The key counts as given, so that the keys which depend on it are not blamed.
			metadata[f.key], unread[f.key] = "?", true
		}
	}
	_, err := catalog.Schema().Parse(metadata)
	mistakes, _ := errors.AsType[trigger.Mistakes](err)
	for _, m := range mistakes {
		// An unknown key comes back in quotes.
		if f, ok := keys.get(strings.Trim(m.Key, `"`)); !ok {
			p.fail(given.line, "%s: %s", m.Key, m.Text)
		} else if !unread[m.Key] {
			p.fail(f.line, "%s: %s", m.Key, m.Text)
		}
	}
	return metadata
}

func (p *parser) lookUp(env fields, key field, variable string) (value string, ok bool) {
	f, ok := env.get(strings.TrimSpace(variable))
	if !ok {
		p.fail(key.line, "%s names a variable that is not under this entry's env: add it there, as env: {NAME: value}; "+
			"inferscale's own variables are never read", shown(key.key))
		return "", false
	}
	return p.scalar(f)
}
