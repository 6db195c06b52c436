package trigger

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
)

// MaxMetadataBytes limits the keys and values of one trigger together.
const MaxMetadataBytes = 64 << 10

const maxKeys = 128

// Parse reads metadata as KEDA sends it, unless an option says otherwise. Its error is always Mistakes.
func (s Schema) Parse(metadata map[string]string, options ...Option) (*Config, error) {
	return s.newParser(metadata, options...).parse()
}

// Parser reads one trigger. Sources report their mistakes to it.
type Parser struct {
	// Config is the trigger so far. Its core keys have been read by the time a source validates.
	Config *Config

	schema   Schema
	metadata map[string]string
	// supplied holds the part of the metadata that comes from a TriggerAuthentication.
	supplied map[string]Secret
	// unresolved means that FromEnv keys still hold the names of variables, and supplied keys no real value.
	unresolved bool

	mistakes Mistakes
	// misspelt holds the keys that an unknown key was probably meant to be.
	misspelt []string
}

func (s Schema) newParser(metadata map[string]string, options ...Option) *Parser {
	p := &Parser{Config: new(Config), schema: s, metadata: metadata}
	for _, option := range options {
		option(p)
	}
	return p
}

func (p *Parser) parse() (*Config, error) {
	if err := CheckSize(p.metadata); err != nil {
		return nil, err
	}
	p.rejectUnknown()
	for _, section := range p.schema.core {
		for _, key := range section.Keys {
			key.Set = key.bind(p.Config)
			p.read(key)
		}
	}
	settings := make([]Settings, len(p.schema.sources))
	for i, source := range p.schema.sources {
		if slices.ContainsFunc(source.keys, func(key Key) bool { return p.metadata[key.Name] != "" }) {
			settings[i] = p.readSource(source)
		}
	}
	p.validateSignals()
	p.validateSources(settings)
	p.validateSizing()
	if len(p.mistakes) > 0 {
		return nil, p.mistakes
	}
	p.Config.Public = p.publicMetadata()
	p.Config.Latency.Origin = p.originOf(p.Config.LatencySource)
	p.Config.Memory.Origin = p.originOf(p.Config.MemorySource)
	return p.Config, nil
}

// originOf hashes a source's name and its keys that hold no secret. It is zero if there is no such source.
func (p *Parser) originOf(name Source) uint64 {
	i := slices.IndexFunc(p.schema.sources, func(source declaredSource) bool { return source.Name == name })
	if i < 0 {
		return 0
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, name)
	for _, key := range p.schema.sources[i].keys {
		// The digest is saved, so a release that adds a key must not change it.
		if value := p.Config.Public[key.Name]; value != "" {
			fmt.Fprintf(hash, " %s=%q", key.Name, value)
		}
	}
	return hash.Sum64()
}

// CheckSize refuses metadata that is too large to be worth reading.
func CheckSize(metadata map[string]string) error {
	size := 0
	for name, value := range metadata {
		size += len(name) + len(value)
	}
	if size <= MaxMetadataBytes && len(metadata) <= maxKeys {
		return nil
	}
	text := fmt.Sprintf("%d keys in %d bytes is over the limit of %d keys and %d bytes: shorten it",
		len(metadata), size, maxKeys, MaxMetadataBytes)
	return Mistakes{{"metadata", text}}
}

// readSource fills fresh settings. Only the sources that a trigger mentions get any.
func (p *Parser) readSource(source declaredSource) Settings {
	settings := source.NewSettings()
	for _, key := range settings.Keys() {
		p.read(key)
	}
	return settings
}

func (p *Parser) read(key Key) {
	// A Secret that was made with echo ends in a line break, which KEDA's own triggers drop too.
	text := strings.TrimRight(p.metadata[key.Name], "\r\n")
	if !key.Verbatim {
		text = strings.TrimSpace(text)
	}
	if text == "" {
		text = key.Default
	} else {
		p.Config.given = append(p.Config.given, key.Name)
	}
	if text == "" {
		return
	}
	twin := strings.TrimSuffix(key.Name, FromEnv)
	if key.namesVariable() && p.Given(twin) && p.schema.declares(twin) {
		p.Fail(key.Name, "repeats %s: keep one of the two", twin)
		return
	}
	if p.unresolved && (key.namesVariable() || p.isSupplied(key)) {
		return
	}
	if err := key.Set(text); err != nil {
		p.Fail(key.Name, "%v", err)
	}
}
