package workloadfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/spelling"
)

// maxShown keeps a file that is wrong throughout from filling the log.
const maxShown = 100

type mistake struct {
	line int
	text string
}

// mistakes numbers each as it is first found, so that one under an anchor is not listed for every alias.
type mistakes map[mistake]int

func (m mistakes) add(line int, format string, args ...any) {
	found := mistake{line, fmt.Sprintf(format, args...)}
	if _, listed := m[found]; !listed {
		m[found] = len(m)
	}
}

func (m mistakes) report(path string) error {
	sorted := slices.SortedFunc(maps.Keys(m), func(a, b mistake) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(m[a], m[b]))
	})
	var out strings.Builder
	out.WriteString("the file is not valid:")
	for _, one := range sorted[:min(len(sorted), maxShown)] {
		fmt.Fprintf(&out, "\n%s:%d: %s", path, one.line, one.text)
	}
	if len(sorted) > maxShown {
		fmt.Fprintf(&out, "\nand %d more", len(sorted)-maxShown)
	}
	return errors.New(out.String())
}

// suggest names the known key that an unknown one is near to: within one slip in four letters.
func suggest(unknown string, known []string) string {
	if key := spelling.Nearest(unknown, known, (len(unknown)+1)/4); key != "" {
		return "did you mean " + key + "?"
	}
	return "the keys here are " + strings.Join(known, ", ")
}

var plainKey = regexp.MustCompile(`^[\w.-]{1,64}$`)

// shown names a key. One that is not a plain word is cut short: it may be a key and its secret value
// with no space between them.
func shown(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	if i := strings.IndexAny(key, ":="); i >= 0 {
		key = key[:i+1] + "..."
	}
	return fmt.Sprintf("%.64q", key)
}
