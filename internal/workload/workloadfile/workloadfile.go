// Package workloadfile reads the file of serve --workloads: workloads to sample without a KEDA trigger.
package workloadfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

const (
	// maxMiB holds 10,000 ordinary entries, and is four times what a ConfigMap does.
	maxMiB = 4
	// maxValues, with aliases expanded, leaves room for a million keys and their values.
	maxValues = 2_500_000
)

// Entry is one workload of the file.
type Entry struct {
	Line int
	workload.Ref
}

// The file's format. Any other key is a mistake.
type (
	fileFields struct {
		Workloads yamldoc.Value `yaml:"workloads"`
	}
	entryFields struct {
		Namespace       yamldoc.Value `yaml:"namespace"`
		Name            yamldoc.Value `yaml:"name"`
		ScaleTargetRef  yamldoc.Value `yaml:"scaleTargetRef"`
		MinReplicaCount yamldoc.Value `yaml:"minReplicaCount"`
		MaxReplicaCount yamldoc.Value `yaml:"maxReplicaCount"`
		Trigger         yamldoc.Value `yaml:"trigger"`
		Env             yamldoc.Value `yaml:"env"`
	}
	targetFields struct {
		APIVersion yamldoc.Value `yaml:"apiVersion"`
		Kind       yamldoc.Value `yaml:"kind"`
		Name       yamldoc.Value `yaml:"name"`
	}
)

// Read returns the file's entries. Its error lists every mistake with its line, and quotes no value.
func Read(path string) ([]Entry, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := yamldoc.ReadText(file, maxMiB)
	if errors.Is(err, yamldoc.ErrTooLarge) {
		return nil, fmt.Errorf("%s is %w: split its workloads between several inferscales", path, err)
	}
	if err != nil {
		return nil, err
	}
	entries, mistakes := parse(text)
	if len(mistakes) > 0 {
		return nil, mistakes.report(path)
	}
	return entries, nil
}

type parser struct {
	schema   trigger.Schema
	entries  []Entry
	mistakes mistakes
	// firstLine maps namespace/name to the line of its entry.
	firstLine map[string]int
}

func parse(text []byte) ([]Entry, mistakes) {
	p := &parser{schema: catalog.Schema(), mistakes: mistakes{}, firstLine: map[string]int{}}
	documents, syntax := yamldoc.Parse(text, yamldoc.Options{})
	switch {
	case syntax != nil && syntax.UnknownAnchor:
		p.mistakes.add(syntax.Line, "this alias has no anchor: define it first, or quote a value that starts with *")
	case syntax != nil:
		p.mistakes.add(syntax.Line, "not valid YAML here or just below (%s): save the file as UTF-8, "+
			"indent with spaces, and quote values that hold punctuation", syntax.Reason)
	case len(documents) == 0:
		p.mistakes.add(1, "the file is empty: list entries under workloads, or write workloads: []")
	}
	budget := yamldoc.Budget{Values: maxValues}
	for _, document := range documents {
		line, ok := budget.Spend(document)
		if !ok {
			p.mistakes.add(line, "aliases expand to over %d values, or an anchor holds its own alias: "+
				"write the keys out", maxValues)
			break
		}
		p.readDocument(document)
	}
	return p.entries, p.mistakes
}

func (p *parser) readDocument(document yamldoc.Value) {
	if !p.checkMapping(document, "the file", "start it with workloads: and list the entries under that") {
		return
	}
	if kind, isManifest := document.Fields()["kind"]; isManifest {
		p.mistakes.add(kind.KeyLine(), "this is a Kubernetes manifest: give a file that starts with workloads:")
		return
	}
	list := decodeKnown[fileFields](p, document).Workloads
	// Any other key was reported as unknown, and was probably meant to be workloads.
	if len(document.Fields()) == 0 {
		p.mistakes.add(document.Line(), "workloads is missing: list the entries under it")
	}
	if list.Written() && !list.IsList() {
		p.mistakes.add(list.KeyLine(), `workloads must be a list: start each entry with "- ", or write workloads: []`)
	}
	for _, item := range list.Items() {
		p.readEntry(item)
	}
}

func (p *parser) readEntry(item yamldoc.Value) {
	if !p.checkMapping(item, "an entry", "give it a namespace, a name and a trigger") {
		return
	}
	entry := decodeKnown[entryFields](p, item)
	line := item.Line()
	ref := workload.Ref{
		Namespace: p.readName(entry.Namespace, line, "namespace", validation.IsDNS1123Label),
		Name:      p.readName(entry.Name, line, "name", validation.IsDNS1123Subdomain),
	}
	ref.Target = p.readTarget(entry.ScaleTargetRef, ref.Name)
	ref.Limits = workload.Limits{Min: p.readCount(entry.MinReplicaCount), Max: p.readCount(entry.MaxReplicaCount)}
	if entry.MaxReplicaCount.Written() && ref.Limits.Max < max(ref.Limits.Min, 1) {
		p.mistakes.add(entry.MaxReplicaCount.KeyLine(), "maxReplicaCount is below 1, or below minReplicaCount: raise it")
	}
	ref.Metadata = p.readTrigger(entry, line)

	id := ref.Namespace + "/" + ref.Name
	if first, repeated := p.firstLine[id]; repeated {
		p.mistakes.add(line, "%s is already listed on line %d: remove one, "+
			"or give it another name and the same scaleTargetRef", id, first)
	} else if ref.Namespace != "" && ref.Name != "" {
		p.firstLine[id] = line
	}
	p.entries = append(p.entries, Entry{line, ref})
}

// readName reads a required Kubernetes name, or returns "" after reporting why not.
func (p *parser) readName(field yamldoc.Value, parentLine int, key string, problems func(string) []string) string {
	if !field.Written() {
		p.mistakes.add(parentLine, "%s is missing: add it", key)
		return ""
	}
	text, ok := p.readScalar(field)
	name := strings.TrimSpace(text)
	if ok && len(problems(name)) > 0 {
		p.mistakes.add(field.KeyLine(), "%s is not a valid Kubernetes name: "+
			"use lowercase letters, digits and '-'", key)
		return ""
	}
	return name
}

// readTarget has the defaults of a ScaledObject, and the entry's name if there is no scaleTargetRef.
func (p *parser) readTarget(field yamldoc.Value, entryName string) *workload.ScaleTarget {
	target := &workload.ScaleTarget{APIVersion: "apps/v1", Kind: "Deployment", Name: entryName}
	if !field.Written() || !p.checkMapping(field, "scaleTargetRef", "write it as {kind: Deployment, name: NAME}") {
		return target
	}
	given := decodeKnown[targetFields](p, field)
	target.Name = p.readName(given.Name, field.KeyLine(), "name", validation.IsDNS1123Subdomain)
	target.APIVersion = p.readOptional(given.APIVersion, target.APIVersion)
	target.Kind = p.readOptional(given.Kind, target.Kind)
	return target
}

// readCount is zero for a field that is left out.
func (p *parser) readCount(field yamldoc.Value) int {
	count, isCount := field.Count()
	if field.Written() && !isCount {
		p.mistakes.add(field.KeyLine(), "%s must be a whole number, such as 4", field.Key())
	}
	return count
}

func (p *parser) readOptional(field yamldoc.Value, preset string) string {
	if !field.Written() {
		return preset
	}
	text, _ := p.readScalar(field)
	return cmp.Or(strings.TrimSpace(text), preset)
}

// readTrigger returns the metadata as KEDA would send it, with FromEnv keys looked up in the entry's env.
func (p *parser) readTrigger(entry entryFields, entryLine int) map[string]string {
	if !entry.Trigger.Written() {
		p.mistakes.add(entryLine, "trigger is missing: put the trigger's keys, such as queueSource, under it")
		return nil
	}
	const fix = "put its keys, such as queueSource: redis, on indented lines under it"
	if !p.checkMapping(entry.Trigger, "trigger", fix) {
		return nil
	}
	if entry.Env.Written() {
		p.checkMapping(entry.Env, "env", "write it as {NAME: value}")
	}
	fields, env := entry.Trigger.Fields(), entry.Env.Fields()
	metadata := make(map[string]string, len(fields))
	reported := make(map[string]bool)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		text, ok := p.readTriggerValue(fields[key], env)
		if ok {
			metadata[key] = text
		} else if _, near := p.schema.NearKey(key); near {
			// The key counts as given, so that the keys which depend on it are not blamed.
			metadata[key] = "?"
			reported[key] = true
		}
	}
	_, err := p.schema.Parse(metadata)
	invalid, _ := errors.AsType[trigger.Mistakes](err)
	for _, m := range invalid {
		// An unknown key comes back in quotes, and a missing one has no line of its own.
		line := cmp.Or(fields[strings.Trim(m.Key, `"`)].KeyLine(), entry.Trigger.KeyLine())
		if !reported[m.Key] {
			p.mistakes.add(line, "%s: %s", m.Key, m.Text)
		}
	}
	return metadata
}

func (p *parser) readTriggerValue(field yamldoc.Value, env map[string]yamldoc.Value) (text string, ok bool) {
	text, ok = p.readScalar(field)
	if !ok || !strings.HasSuffix(field.Key(), trigger.FromEnv) {
		return text, ok
	}
	variable, found := env[strings.TrimSpace(text)]
	if !found {
		p.mistakes.add(field.KeyLine(), "%s names a variable that is not under this entry's env: add it there, "+
			"as env: {NAME: value}; inferscale's own variables are never read", shown(field.Key()))
		return "", false
	}
	return p.readScalar(variable)
}
