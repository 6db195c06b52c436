package trigger

import (
	"errors"
	"maps"
	"slices"
)

// Supply is what a trigger's authenticationRef gives it. The zero value stands for a trigger without one.
type Supply struct {
	// Values holds the values of the keys that parameters fill. It is shared, and never changes.
	Values map[string]Secret
	// Problem says why a value may be missing or out of date, with the fix. It matters if the trigger fails.
	Problem string
	// Refuses means that the trigger must not be read until the Problem is fixed, since it could read
	// somewhere else, or see less, and still seem to work.
	Refuses bool
	// Pending means that Kubernetes has not answered yet.
	Pending bool
}

// Option tells Parse where a trigger's values are.
type Option func(*Parser)

// Supplied adds the values that a TriggerAuthentication gives some keys. None of those becomes public.
func Supplied(values map[string]Secret) Option {
	return func(p *Parser) {
		merged := make(map[string]string, len(p.metadata)+len(values))
		maps.Copy(merged, p.metadata)
		for key, value := range values {
			merged[key] = string(value)
		}
		p.metadata, p.supplied = merged, values
	}
}

// InManifest reads metadata as a manifest holds it: a FromEnv key names a variable that KEDA has yet to look
// up, and fills are the keys that parameters will give. Both kinds count as given, and their fields stay zero.
func InManifest(fills ...Fill) Option {
	values := make(map[string]Secret, len(fills))
	for _, fill := range fills {
		values[fill.Key] = mask
	}
	return func(p *Parser) {
		p.unresolved = true
		Supplied(values)(p)
	}
}

// Outline takes metadata that is not valid alone. It returns the trigger that parameters could make of it, or
// nil if they could not. No source can be read with an outline, since it lacks every value but the public ones.
func (s Schema) Outline(metadata map[string]string) *Config {
	alone := s.newParser(metadata, InManifest())
	_, err := alone.parse()
	mistakes, isInvalid := errors.AsType[Mistakes](err)
	if !isInvalid {
		return nil // The fault is in a variable's value.
	}
	var missing, optional []Fill
	for _, slot := range s.slots(alone.Config.Uses) {
		switch {
		case alone.Given(slot.name, slot.name+FromEnv):
		case mistakes.about(slot.name):
			missing = append(missing, Fill{Key: slot.key.Name})
		default:
			optional = append(optional, Fill{Key: slot.key.Name})
		}
	}
	if config, err := s.Parse(metadata, InManifest(missing...)); err == nil {
		return config
	}
	// An optional key, such as the address of a management API, may show what the other keys need to see.
	for _, fill := range optional {
		if config, err := s.Parse(metadata, InManifest(append(slices.Clip(missing), fill)...)); err == nil {
			return config
		}
	}
	return nil
}

// Unknown reports a key that counts as given, though its value is in a Secret that has not been read.
func (p *Parser) Unknown(name string) bool { return p.unresolved && p.isSupplied(Key{Name: name}) }

func (p *Parser) isSupplied(key Key) bool {
	_, found := p.supplied[key.Name]
	return found
}
