package trigger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxKeyInErrors = 64

// kedaKeys configure KEDA's side of the connection, and arrive with the rest.
var kedaKeys = []string{"scalerAddress", "enableTLS", "unsafeSsl"}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func (p *Parser) rejectUnknown() {
	for _, name := range slices.Sorted(maps.Keys(p.metadata)) {
		if slices.Contains(kedaKeys, name) || p.schema.declares(name) {
			continue
		}
		shown := fmt.Sprintf("%.*q", maxKeyInErrors, name)
		meant, near := p.keyMeantBy(name)
		if near {
			p.misspelt = append(p.misspelt, meant)
			p.Fail(shown, "unknown key: did you mean %s?", meant)
		} else {
			p.Fail(shown, "unknown key: remove it, or look up the right name in the reference of trigger keys")
		}
	}
}

// keyMeantBy also knows the names that KEDA's own triggers use.
func (p *Parser) keyMeantBy(name string) (meant string, near bool) {
	for _, key := range p.schema.keys {
		if slices.Contains(key.InKEDA, name) {
			return key.Name, true
		}
	}
	nearest, near := nearestKey(p.schema.keys, name)
	return nearest.Name, near
}

// NearKey returns the declared key that name is, or is a near miss of.
func (s Schema) NearKey(name string) (nearest Key, near bool) {
	return nearestKey(s.keys, name)
}

func nearestKey(keys []Key, name string) (nearest Key, near bool) {
	folded := separators.Replace(strings.ToLower(name[:min(len(name), maxKeyInErrors)]))
	best := -1
	for _, key := range keys {
		candidate := strings.ToLower(key.Name)
		asWritten := levenshtein.ComputeDistance(folded, candidate)
		// Leaving off the suffix counts as one slip.
		withSuffix := levenshtein.ComputeDistance(folded+strings.ToLower(FromEnv), candidate) + 1
		distance := min(asWritten, withSuffix)
		if best < 0 || distance < best {
			nearest, best = key, distance
		}
	}
	return nearest, best <= min(2, len(folded)/4)
}
