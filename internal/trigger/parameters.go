package trigger

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// transportParameters are all that KEDA takes from a TriggerAuthentication for an external scaler. They
// secure its connection to inferscale, and are never a source's.
var transportParameters = []string{"caCert", "tlsClientCert", "tlsClientKey"}

// urlWithPassword matches scheme://user:password@host, and a password among the options.
var urlWithPassword = regexp.MustCompile(`://[^/@]*:[^/]*@|[?&]password=`)

// Parameter is one entry of a TriggerAuthentication.
type Parameter struct {
	// Name is "" for a provider that lists no parameters, such as podIdentity.
	Name string
	// Provider is where the value comes from, or "" for secretTargetRef, which alone is read.
	Provider string
}

// Vacancies says which keys a trigger leaves to its TriggerAuthentication. Triggers with equal vacancies
// take the same parameters.
type Vacancies struct {
	// sources and given are names with spaces between them: the sources that are read, and their keys
	// that have a value.
	sources, given string
	// variable is one of the trigger's FromEnv keys, if it has any.
	variable    string
	hasPassword bool
}

// Binding matches parameters to keys.
type Binding struct {
	Fills  []Fill
	Unused []Unused
}

// Fill is a key whose value is that of one parameter, or of two that list hosts and their ports.
type Fill struct {
	Key        string
	Parameters []string
	// Locates is the key's.
	Locates bool
}

// Unused is a parameter that fills no key.
type Unused struct {
	Parameter, Problem, Fix string
	// Foreign means that it may well be there for another trigger.
	Foreign bool
	// Refuses means that it says where to read, so the trigger must not go without it.
	Refuses bool
}

// Subject starts a sentence that Problem ends.
func (u Unused) Subject() string {
	if u.Parameter == "" {
		return "an identity"
	}
	return fmt.Sprintf("the parameter %.*q", maxKeyInErrors, u.Parameter)
}

// GravestFirst puts first the parameters that stop the trigger, and last those that may be another trigger's.
func GravestFirst(all []Unused) []Unused {
	rank := func(u Unused) int {
		switch {
		case u.Refuses:
			return 0
		case u.Foreign:
			return 2
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b Unused) int { return rank(a) - rank(b) })
}

// slot is a key that a parameter can fill.
type slot struct {
	// name is that of the key without FromEnv.
	name string
	key  Key
}

func (s Schema) keysOf(isRead func(Source) bool) (keys []Key) {
	for _, source := range s.sources {
		if isRead(source.Name) {
			keys = append(keys, source.keys...)
		}
	}
	return keys
}

// slots lists the secret keys of the sources that are read, and those that KEDA has a parameter for.
func (s Schema) slots(isRead func(Source) bool) (slots []slot) {
	for _, key := range s.keysOf(isRead) {
		name := strings.TrimSuffix(key.Name, FromEnv)
		isTwin := key.namesVariable() && s.declares(name)
		if !isTwin && (key.Secret || len(key.Parameters) > 0 || s.declares(name+FromEnv)) {
			slots = append(slots, slot{name, key})
		}
	}
	return slots
}

// Vacancies takes metadata that may have mistakes, such as a missing address.
func (s Schema) Vacancies(metadata map[string]string) Vacancies {
	p := s.newParser(metadata, InManifest())
	_, _ = p.parse() // It finds the sources whatever the mistakes.
	var v Vacancies
	for _, source := range p.Config.Sources() {
		v.sources += string(source) + " "
	}
	for _, slot := range s.slots(p.Config.Uses) {
		if p.Given(slot.name, slot.name+FromEnv) {
			v.given += slot.name + " "
		}
		if _, hasVariable := metadata[slot.name+FromEnv]; hasVariable {
			v.variable = slot.name + FromEnv
		}
		v.hasPassword = v.hasPassword || urlWithPassword.MatchString(metadata[slot.name])
	}
	return v
}

func (v Vacancies) reads(source Source) bool {
	return slices.Contains(strings.Fields(v.sources), string(source))
}

func (v Vacancies) isGiven(s slot) bool { return slices.Contains(strings.Fields(v.given), s.name) }

// binder holds what is needed to place one parameter.
type binder struct {
	Vacancies
	// keys are all those of the sources that are read.
	keys  []Key
	slots []slot
	// listed holds the names of all parameters, and inSecrets those under secretTargetRef.
	listed, inSecrets map[string]bool
	servesTransport   bool
}

// Bind decides which parameter fills which key. It looks at names alone, so that no Secret is read in vain.
// The trigger's own keys come first, then parameters that are named as keys, then KEDA's usual names.
func (s Schema) Bind(v Vacancies, parameters []Parameter) Binding {
	b := binder{
		Vacancies: v, keys: s.keysOf(v.reads), slots: s.slots(v.reads),
		listed: map[string]bool{}, inSecrets: map[string]bool{},
	}
	for _, parameter := range parameters {
		b.listed[parameter.Name] = true
		b.inSecrets[parameter.Name] = b.inSecrets[parameter.Name] || parameter.Provider == ""
		b.servesTransport = b.servesTransport || slices.Contains(transportParameters, parameter.Name)
	}
	var binding Binding
	for _, parameter := range parameters {
		isTaken := func(fill Fill) bool { return slices.Contains(fill.Parameters, parameter.Name) }
		if slices.Contains(transportParameters, parameter.Name) || slices.ContainsFunc(binding.Fills, isTaken) {
			continue
		}
		fill, unused := b.place(parameter)
		fillsSameKey := func(other Fill) bool { return other.Key == fill.Key }
		if slices.ContainsFunc(binding.Fills, fillsSameKey) {
			unused = &Unused{Problem: "repeats another parameter", Fix: "keep one of the two"}
		}
		if unused == nil {
			binding.Fills = append(binding.Fills, fill)
			continue
		}
		unused.Parameter = parameter.Name
		meant, _ := b.meantBy(parameter.Name)
		unused.Refuses = unused.Refuses || slices.ContainsFunc(meant, func(s slot) bool { return s.key.Locates })
		if unused.Refuses {
			unused.Fix += " (if it is another trigger's, give this one its own TriggerAuthentication)"
		}
		binding.Unused = append(binding.Unused, *unused)
	}
	return binding
}

// place returns either the key that a parameter fills, or why there is none.
func (b *binder) place(parameter Parameter) (Fill, *Unused) {
	const intoSecret = "put the value in a Secret, and list it under secretTargetRef of a TriggerAuthentication"
	notRead := &Unused{Problem: "comes from " + parameter.Provider + ", which inferscale does not read", Fix: intoSecret}
	if parameter.Name == "" {
		notRead.Foreign = true
		return Fill{}, notRead
	}
	meant, parts := b.meantBy(parameter.Name)
	if len(meant) == 0 {
		return Fill{}, b.unknown(parameter.Name)
	}
	hasOwnName := meant[0].name == parameter.Name
	isSettled := func(s slot) bool { return b.isGiven(s) || !hasOwnName && b.listed[s.name] }
	rename := "rename it " + Alternatives(slotNames(meant), "")
	if len(parts) > 1 {
		rename = "give the whole address in a parameter named " + Alternatives(slotNames(meant), "")
	}
	switch {
	case !slices.ContainsFunc(meant, func(s slot) bool { return !isSettled(s) }):
		return Fill{}, &Unused{Problem: "gives way to " + meant[0].name, Fix: "keep one of the two", Foreign: true}
	case !hasOwnName && b.servesTransport:
		// Such a TriggerAuthentication may also serve KEDA's own triggers, whose passwords are for other servers.
		problem := "stands beside those for KEDA's connection to inferscale, so it may be another trigger's"
		return Fill{}, &Unused{Problem: problem, Fix: rename, Foreign: true}
	case slices.ContainsFunc(parts, func(part string) bool { return !b.inSecrets[part] }):
		if parameter.Provider == "" {
			notRead.Problem = "goes with one that is in no Secret"
		}
		return Fill{}, notRead
	case b.variable != "":
		// A variable's value is the caller's word alone, and could send the Secret to any address.
		return Fill{}, &Unused{
			Problem: "is not used beside " + b.variable + ", whose value inferscale cannot verify",
			Fix:     "replace that key with a parameter named " + strings.TrimSuffix(b.variable, FromEnv),
		}
	case len(meant) > 1:
		return Fill{}, &Unused{Problem: "could be for several of the trigger's sources", Fix: rename}
	case !hasOwnName && b.hasPassword && !meant[0].key.Locates:
		problem := "may be another trigger's, since this one has a password in its URL"
		return Fill{}, &Unused{Problem: problem, Fix: rename + ", or take the password out of the URL"}
	}
	return Fill{Key: meant[0].key.Name, Parameters: parts, Locates: meant[0].key.Locates}, nil
}

// meantBy returns the keys that a parameter may be for, and the parameters that make up the value with it.
func (b *binder) meantBy(name string) (meant []slot, parts []string) {
	isMissing := func(part string) bool { return !b.listed[part] }
	for _, s := range b.slots {
		if s.name == name {
			return []slot{s}, []string{name}
		}
		for _, usual := range s.key.Parameters {
			needed := strings.Split(usual, ":")
			if slices.Contains(needed, name) && !slices.ContainsFunc(needed, isMissing) {
				meant, parts = append(meant, s), needed
				break
			}
		}
	}
	return meant, parts
}

func (b *binder) unknown(name string) *Unused {
	keys := make([]Key, len(b.slots))
	for i, s := range b.slots {
		keys[i] = Key{Name: s.name, Locates: s.key.Locates}
	}
	for _, key := range b.keys {
		if !key.namesVariable() && key.Name == name || key.Locates && slices.Contains(key.InKEDA, name) {
			return &Unused{Problem: "is not read from there", Fix: "set it in the trigger's " + key.Name, Refuses: true}
		}
	}
	const problem = "names no secret key of the trigger's sources"
	if nearest, near := nearestKey(keys, strings.TrimSuffix(name, FromEnv)); near && len(keys) > 0 {
		return &Unused{Problem: problem, Fix: "rename it " + nearest.Name, Refuses: nearest.Locates}
	}
	return &Unused{Problem: problem, Fix: "look up the parameters in the reference of trigger keys", Foreign: true}
}

func slotNames(slots []slot) []string {
	names := make([]string, len(slots))
	for i, s := range slots {
		names[i] = s.name
	}
	return names
}
