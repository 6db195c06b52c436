package trigger

import (
	"fmt"
	"slices"
	"strings"
)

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

func (m Mistakes) about(name string) bool {
	return slices.ContainsFunc(m, func(mistake Mistake) bool { return mistake.Key == name })
}

// Given reports whether the trigger has a value for any of the keys.
func (p *Parser) Given(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.TrimSpace(p.metadata[name]) != "" })
}

// Failed reports whether any of the keys already has a mistake, so that one slip is reported once.
func (p *Parser) Failed(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return p.mistakes.about(name) || slices.Contains(p.misspelt, name)
	})
}

// Fail records a mistake, unless the key has one.
func (p *Parser) Fail(name, format string, args ...any) {
	if !p.mistakes.about(name) {
		p.mistakes = append(p.mistakes, Mistake{name, fmt.Sprintf(format, args...)})
	}
}

// Require reports a key that was left out, together with its FromEnv twin. fix says what to set it to.
func (p *Parser) Require(name, fix string) {
	if !p.Given(name, name+FromEnv) && !p.Failed(name, name+FromEnv) {
		p.Fail(name, "missing: %s", fix)
	}
}

// Forbid reports each of the keys, or its FromEnv twin, that was given although it has no effect.
func (p *Parser) Forbid(why string, names ...string) {
	for _, name := range names {
		for _, form := range []string{name, name + FromEnv} {
			if p.Given(form) && p.schema.declares(form) {
				p.Fail(form, "%s", why)
			}
		}
	}
}
