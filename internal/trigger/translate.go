package trigger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// Replaces reports whether some source reads the queue of this type of KEDA's triggers by itself.
func (s Schema) Replaces(kedaType string) bool { return s.replacing(kedaType) >= 0 }

func (s Schema) replacing(kedaType string) int {
	return slices.IndexFunc(s.sources, func(source declaredSource) bool {
		return slices.Contains(source.Replaces, kedaType)
	})
}

// Translate fills in the keys that read the same queue, with the same credentials, as a trigger of a type that
// is replaced. It returns the keys that the parameters fill, or else why no keys would do.
func (s Schema) Translate(t *setup.Translation, parameters []Parameter) ([]Fill, error) {
	source := s.sources[s.replacing(t.Type)]
	t.Keys["queueSource"] = string(source.Name)
	for _, parameter := range parameters {
		t.Parameters = append(t.Parameters, parameter.Name)
	}
	err := source.Translate(t)
	for _, key := range slices.Concat(s.queueKeys(), source.keys) {
		for _, name := range key.InKEDA {
			if t.Keys[key.Name] == "" {
				t.Move(name, key.Name)
			}
		}
	}
	if err := cmp.Or(err, t.Refuse(slices.Sorted(maps.Keys(t.Given))...)); err != nil {
		return nil, err
	}
	binding := s.Bind(s.Vacancies(t.Keys), parameters)
	if len(binding.Unused) > 0 {
		unused := GravestFirst(binding.Unused)[0]
		return nil, fmt.Errorf("%s %s", unused.Subject(), unused.Problem)
	}
	for _, name := range t.Parameters {
		if !slices.Contains(t.UsedParameters, name) {
			return nil, fmt.Errorf("inferscale would not use %s as KEDA does", Unused{Parameter: name}.Subject())
		}
	}
	return binding.Fills, nil
}

// Wrap fills in the keys that read a trigger through KEDA, or says why none would do.
func (s Schema) Wrap(t *setup.Translation) error {
	for _, source := range s.sources {
		if source.Translate != nil && source.Replaces == nil {
			t.Keys["queueSource"] = string(source.Name)
			return source.Translate(t)
		}
	}
	return fmt.Errorf("no source reads the type %.32q", t.Type)
}
