package trigger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// MaxMetadataBytes limits the keys and values of one trigger together.
const MaxMetadataBytes = 64 << 10

const (
	maxKeys        = 128
	maxKeyInErrors = 64
	fromEnvSuffix  = "FromEnv"
)

// kedaKeys configure KEDA's side of the connection, and arrive with the rest.
var kedaKeys = []string{"scalerAddress", "enableTLS", "unsafeSsl"}

// key declares one metadata key.
type key struct {
	name string
	// preset is parsed when the key is left out.
	preset string
	// presetDoc describes a default that validation works out.
	presetDoc string
	doc       string
	// secret keeps the value out of anything that users can see.
	secret bool
	// verbatim keeps spaces around the value, which a password may have.
	verbatim bool
	// set's error gives the problem and the fix. It never quotes the value, which may be a secret
	// under the wrong key.
	set func(text string) error
}

// into builds a key's set function.
func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

// Mistake is one thing wrong with a trigger.
type Mistake struct {
	Key string
	// Text gives the problem and the fix.
	Text string
}

// Mistakes is the error of Parse.
type Mistakes []Mistake

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, mistake := range m {
		lines[i] = mistake.Key + ": " + mistake.Text
	}
	return "invalid trigger metadata: " + strings.Join(lines, "; ")
}

// Parse reads metadata as KEDA sends it. Its error is always Mistakes.
func Parse(metadata map[string]string) (*Config, error) {
	return (&parser{metadata: metadata}).parse()
}

// ParseManifest reads metadata as a manifest holds it, where a FromEnv key names a variable that
// KEDA has yet to look up. Such a key counts as given, and its field stays zero.
func ParseManifest(metadata map[string]string) (*Config, error) {
	return (&parser{metadata: metadata, unresolved: true}).parse()
}

type parser struct {
	metadata   map[string]string
	unresolved bool
	config     *Config
	mistakes   Mistakes
	// misspelt holds the keys that an unknown key was probably meant to be.
	misspelt []string
}

func (p *parser) parse() (*Config, error) {
	if err := CheckSize(p.metadata); err != nil {
		return nil, err
	}
	p.config = new(Config)
	keys := p.config.allKeys()
	p.rejectUnknown(keys)
	for _, k := range keys {
		p.read(k)
	}
	p.validateSignals()
	for _, declared := range p.config.sources() {
		if p.config.Uses(declared.name) {
			declared.settings.validate(p)
		} else if !p.failed("queueSource", "latencySource", "gpuMemorySource", "latencyTarget") {
			p.rejectUnused(declared)
		}
	}
	p.validateSizing()
	if len(p.mistakes) > 0 {
		return nil, p.mistakes
	}
	return p.config, nil
}

// CheckSize refuses metadata that is too large to be worth reading.
func CheckSize(metadata map[string]string) error {
	size := 0
	for name, value := range metadata {
		size += len(name) + len(value)
	}
	if size > MaxMetadataBytes || len(metadata) > maxKeys {
		return Mistakes{{"metadata", fmt.Sprintf("%d keys in %d bytes is over the limit of %d keys and %d bytes: shorten it",
			len(metadata), size, maxKeys, MaxMetadataBytes)}}
	}
	return nil
}

func (p *parser) read(k key) {
	text := p.metadata[k.name]
	if !k.verbatim {
		text = strings.TrimSpace(text)
	}
	if text == "" {
		text = k.preset
	}
	if text == "" || p.unresolved && strings.HasSuffix(k.name, fromEnvSuffix) {
		return
	}
	if err := k.set(text); err != nil {
		p.fail(k.name, "%v", err)
	}
}

func (p *parser) rejectUnknown(keys []key) {
	for _, name := range slices.Sorted(maps.Keys(p.metadata)) {
		if slices.Contains(kedaKeys, name) || slices.ContainsFunc(keys, func(k key) bool { return k.name == name }) {
			continue
		}
		shown := fmt.Sprintf("%.*q", maxKeyInErrors, name)
		nearest, near := nearestKey(keys, name)
		if ours := counterpart(name); ours != "" {
			nearest, near = ours, true
		}
		if near {
			p.misspelt = append(p.misspelt, nearest)
			p.fail(shown, "unknown key: did you mean %s?", nearest)
		} else {
			p.fail(shown, "unknown key: remove it (the nearest is %s)", nearest)
		}
	}
}

// counterpart returns our key for one of KEDA's redis or prometheus triggers, or "".
func counterpart(name string) string {
	return map[string]string{
		"address": "redisURL", "addressFromEnv": "redisURLFromEnv", "passwordFromEnv": "redisPasswordFromEnv",
		"listName": "redisQueue", "stream": "redisQueue", "consumerGroup": "redisGroup", "databaseIndex": "redisDatabase",
		"listLength": "queueTarget", "threshold": "queueTarget", "serverAddress": "prometheusURL", "query": "queueQuery",
		"activationListLength": "activationQueueDepth", "activationThreshold": "activationQueueDepth",
	}[name]
}

func (p *parser) rejectUnused(declared declaration) {
	for _, k := range declared.settings.keys() {
		if p.given(k.name) {
			p.fail(k.name, "no signal is read from %s: name it in %s, or remove this key",
				declared.name, declared.gives.keyNames())
		}
	}
}

// NearKey returns the declared key that name is, or is a near miss of.
func NearKey(name string) (nearest string, ok bool) {
	return nearestKey(new(Config).allKeys(), name)
}

func nearestKey(keys []key, name string) (nearest string, near bool) {
	folded := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name[:min(len(name), maxKeyInErrors)]))
	best := -1
	for _, k := range keys {
		candidate := strings.ToLower(k.name)
		distance := min(levenshtein.ComputeDistance(folded, candidate),
			levenshtein.ComputeDistance(folded+strings.ToLower(fromEnvSuffix), candidate)+1)
		if best < 0 || distance < best {
			nearest, best = k.name, distance
		}
	}
	return nearest, best <= min(2, len(folded)/4)
}

// Public returns the metadata that may be shown: declared keys that hold no secret.
func Public(metadata map[string]string) map[string]string {
	public := make(map[string]string, len(metadata))
	for _, k := range new(Config).allKeys() {
		if value, ok := metadata[k.name]; ok && !k.secret {
			public[k.name] = value
		}
	}
	return public
}

func (p *parser) given(name string) bool { return strings.TrimSpace(p.metadata[name]) != "" }

// failed reports whether one of the keys already has a mistake, so that one slip is reported once.
func (p *parser) failed(names ...string) bool {
	return slices.ContainsFunc(p.mistakes, func(m Mistake) bool { return slices.Contains(names, m.Key) }) ||
		slices.ContainsFunc(p.misspelt, func(name string) bool { return slices.Contains(names, name) })
}

func (p *parser) fail(name, format string, args ...any) {
	if !slices.ContainsFunc(p.mistakes, func(m Mistake) bool { return m.Key == name }) {
		p.mistakes = append(p.mistakes, Mistake{name, fmt.Sprintf(format, args...)})
	}
}

// require reports a key that was left out. fix says what to set it to.
func (p *parser) require(name, fix string) {
	if !p.given(name) && !p.failed(name) {
		p.fail(name, "missing: %s", fix)
	}
}

// forbid reports each of the keys that was given although it has no effect.
func (p *parser) forbid(why string, names ...string) {
	for _, name := range names {
		if p.given(name) {
			p.fail(name, "%s", why)
		}
	}
}
