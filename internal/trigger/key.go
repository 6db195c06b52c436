package trigger

import "strings"

// FromEnv ends the name of a key whose value KEDA looks up among the workload's variables.
const FromEnv = "FromEnv"

// Key declares one metadata key.
type Key struct {
	Name string
	// Default is parsed when the key is left out.
	Default string
	// DefaultDoc describes a default that validation works out.
	DefaultDoc string
	Doc        string
	// Secret keeps the value out of anything that users can see.
	Secret bool
	// Mask, if set, returns the part of a value that users may see.
	Mask func(text string) string
	// Verbatim keeps spaces around the value, which a password may have.
	Verbatim bool
	// Common means that another external scaler might have a key of this name, so check does not take it
	// for a sign of an inferscale trigger.
	Common bool
	// InKEDA lists the keys of KEDA's own triggers that mean the same, to correct one that was copied.
	InKEDA []string
	// Parameters lists what KEDA's own triggers call the key in a TriggerAuthentication, the likeliest first.
	// "host:port" stands for two parameters that make up the value together.
	Parameters []string
	// Locates means that the key says where to read. Without it another queue may be read, and nothing fail.
	// So a parameter that is meant for it, and cannot be used, stops the trigger.
	Locates bool
	// Set's error gives the problem and the fix. It never quotes the value, which may be a secret
	// under the wrong key.
	Set func(text string) error
	// bind returns the Set of a core key, which is declared once for all triggers.
	bind func(*Config) setter
}

type setter = func(text string) error

// Into builds a key's Set function.
func Into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

// FromEnv returns the key's twin, which takes the same value from a variable of the workload. A
// trigger may have either, but not both.
func (k Key) FromEnv(inKEDA ...string) Key {
	return Key{
		Name: k.Name + FromEnv, Doc: "The workload's variable that holds `" + k.Name + "`.",
		Secret: true, Verbatim: k.Verbatim, Common: k.Common, Locates: k.Locates, InKEDA: inKEDA, Set: k.Set,
	}
}

func (k Key) namesVariable() bool { return strings.HasSuffix(k.Name, FromEnv) }

// publicMetadata returns the declared keys that hold no secret.
func (p *Parser) publicMetadata() map[string]string {
	public := make(map[string]string)
	for _, key := range p.schema.keys {
		value, given := p.metadata[key.Name]
		if !given || key.Secret || p.isSupplied(key) {
			continue
		}
		if key.Mask != nil {
			value = key.Mask(value)
		}
		public[key.Name] = value
	}
	return public
}
