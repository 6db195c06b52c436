package setup

import (
	"slices"
	"strconv"
	"strings"
)

// Container is how a manifest starts a program.
type Container struct {
	Image string
	// Words are the command and its arguments, with any shell script split at its spaces.
	Words []string
	// Env holds the variables. The value is "" where it comes from elsewhere, such as a Secret.
	Env map[string]string
	// HiddenFlags and HiddenEnv mean that there may be more flags or variables than the manifest shows.
	HiddenFlags, HiddenEnv bool
}

// Option returns the value of the first of the names that is set. A name that starts with a dash is a
// flag, whose last use counts. Any other is a variable.
func (c Container) Option(names ...string) (value string, found bool) {
	for _, name := range names {
		if strings.HasPrefix(name, "-") {
			value, found = c.flag(name)
		} else {
			value, found = c.Env[name]
		}
		if found {
			return value, true
		}
	}
	return "", false
}

func (c Container) flag(name string) (value string, found bool) {
	for i, word := range slices.Backward(c.Words) {
		written, value, joined := strings.Cut(word, "=")
		// Python's model servers take underscores for dashes.
		if strings.ReplaceAll(written, "_", "-") != name {
			continue
		}
		if !joined && i+1 < len(c.Words) && !strings.HasPrefix(c.Words[i+1], "-") {
			value = c.Words[i+1]
		}
		return value, true
	}
	return "", false
}

// Has reports whether any of the options is set.
func (c Container) Has(names ...string) bool {
	_, found := c.Option(names...)
	return found
}

// Lacks reports whether it is certain that none of the options is set.
func (c Container) Lacks(names ...string) bool {
	isVariable := func(name string) bool { return !strings.HasPrefix(name, "-") }
	mayBeHidden := c.HiddenFlags || (c.HiddenEnv && slices.ContainsFunc(names, isVariable))
	return !mayBeHidden && !c.Has(names...)
}

// Number returns an option's value as a whole number, or the default if the option is surely not set.
func (c Container) Number(preset int, names ...string) (number int, known bool) {
	if c.Lacks(names...) {
		return preset, true
	}
	value, _ := c.Option(names...)
	number, err := strconv.Atoi(value)
	return number, err == nil
}

// Mentions reports whether the command line holds the text.
func (c Container) Mentions(text string) bool {
	return strings.Contains(strings.Join(c.Words, " "), text)
}
