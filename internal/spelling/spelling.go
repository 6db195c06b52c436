// Package spelling finds what a mistyped name was probably meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the first of the candidates that are fewest slips from typed, or "" if all are over mostSlips
// from it. A slip is a letter that is added, left out or wrong. Its case does not count.
func Nearest(typed string, candidates []string, mostSlips int) (nearest string) {
	for _, candidate := range candidates {
		// This also spares comparing a huge name with anything.
		if max(len(candidate)-len(typed), len(typed)-len(candidate)) > mostSlips {
			continue
		}
		if slips := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(candidate)); slips <= mostSlips {
			nearest, mostSlips = candidate, slips-1
		}
	}
	return nearest
}
