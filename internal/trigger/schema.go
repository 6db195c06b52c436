package trigger

import (
	"slices"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// Schema is the sources that triggers may name, and the declarations of all keys. It never changes, so
// any number of triggers can be parsed at once.
type Schema struct {
	// core has the keys that belong to no source.
	core    []Section
	sources []declaredSource
	// keys has the core's keys, and then each source's.
	keys []Key
}

type declaredSource struct {
	Declaration
	// keys are for looking up. A trigger's values go through the keys of its own settings.
	keys []Key
}

// Section is a group of keys on the reference page.
type Section struct {
	Title string
	Keys  []Key
}

// NewSchema declares the keys of these sources, and the core's.
func NewSchema(declarations ...Declaration) (s Schema) {
	for _, declaration := range declarations {
		s.sources = append(s.sources, declaredSource{declaration, declaration.NewSettings().Keys()})
	}
	s.core = s.coreSections()
	for _, section := range s.core {
		for i, key := range section.Keys {
			// As with a source's, a declared key can try a value, and belongs to no trigger.
			section.Keys[i].Set = func(text string) error { return key.bind(new(Config))(text) }
		}
	}
	for _, section := range s.Sections() {
		s.keys = append(s.keys, section.Keys...)
	}
	return s
}

// Sections returns the declarations of all keys, the core ones first.
func (s Schema) Sections() []Section {
	sections := slices.Clone(s.core)
	for _, source := range s.sources {
		sections = append(sections, Section{source.Title, source.keys})
	}
	return sections
}

// Programs lists the software that any source knows.
func (s Schema) Programs() []*setup.Program {
	var programs []*setup.Program
	for _, source := range s.sources {
		programs = append(programs, source.Programs...)
	}
	return programs
}

// Locates reports a key that says where to read.
func (s Schema) Locates(name string) bool {
	return slices.ContainsFunc(s.keys, func(key Key) bool { return key.Name == name && key.Locates })
}

func (s Schema) declares(name string) bool {
	return slices.ContainsFunc(s.keys, func(key Key) bool { return key.Name == name })
}

func (s Schema) sourcesThat(signal Signals) []Source {
	var names []Source
	for _, source := range s.sources {
		if source.Gives&signal != 0 {
			names = append(names, source.Name)
		}
	}
	return names
}

// podSource returns the name of the source that reads the workload's own pods.
func (s Schema) podSource() Source {
	for _, source := range s.sources {
		if source.InPods {
			return source.Name
		}
	}
	return ""
}
