package migrate

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// IsComplete reports whether all input was read, and no object was left as it was.
func (r *Result) IsComplete() bool { return len(r.Unread) == 0 && len(r.migrated()) == len(r.Objects) }

// WriteNotes writes what was left and what now behaves differently, and then a summary.
func (r *Result) WriteNotes(w io.Writer) error {
	var text strings.Builder
	line := func(format string, values ...any) {
		text.WriteString(check.Printable(fmt.Sprintf(format, values...)) + "\n")
	}
	for _, f := range r.Unread {
		line("%s:%d: not read: %s. %s", f.File, max(f.Line, 1), f.Problem, f.Fix)
	}
	warnings, rights := map[string]int{}, map[string]bool{}
	for _, o := range r.Objects {
		head := fmt.Sprintf("%s:%d: %s", r.file, o.Manifest.Line(), o.Title)
		if o.Obstacle != nil {
			line("%s: left as it was", head)
			line("    %v", o.Obstacle)
			continue
		}
		line("%s: migrated", head)
		for i, note := range o.Notes {
			if !slices.Contains(o.Notes[:i], note) {
				line("    %s", note)
			}
		}
		for _, warning := range o.Warnings {
			warnings[warning.Rule]++
		}
		for _, t := range o.triggers {
			rights["rbac.readKedaTriggers=true"] = rights["rbac.readKedaTriggers=true"] || t.Inert != nil
			rights["rbac.readSecrets=true"] = rights["rbac.readSecrets=true"] || len(t.fills) > 0
		}
	}
	migrated := len(r.migrated())
	line("Migrated %s, and left %d.", words.Counted(migrated, "object"), len(r.Objects)-migrated)
	maps.DeleteFunc(rights, func(_ string, isNeeded bool) bool { return !isNeeded })
	if len(rights) > 0 {
		line("Before you apply the result, install the chart with %s.", strings.Join(slices.Sorted(maps.Keys(rights)), " and "))
	}
	var counts []string
	for _, rule := range slices.Sorted(maps.Keys(warnings)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", rule, warnings[rule]))
	}
	if len(counts) > 0 {
		line("Run inferscale check on the result for what is left to do by hand: %s.", strings.Join(counts, ", "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
