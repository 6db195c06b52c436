package check

import (
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/spelling"
)

// maxSlips is how many letters of a name may be wrong for it to count as misspelt.
const maxSlips = 2

func (w *workload) isScalable() bool { return !slices.Contains([]string{"DaemonSet", "Job"}, w.kind) }

// suspect returns the unscaled workload that a missing target most likely means, or nil.
func (c *checker) suspect(s *scaler) *workload {
	var beside []*workload
	for _, w := range c.unscaled {
		if !mayShareNamespace(s.object, w.object) {
			continue
		}
		if c.seemsRenamed(s, w) {
			return w
		}
		if w.file == s.file {
			beside = append(beside, w)
		}
	}
	for _, w := range beside {
		if nearlySame(w.name, s.target.name) {
			return w
		}
	}
	if at := slices.IndexFunc(beside, c.seemsScalable); at >= 0 {
		return beside[at]
	}
	return nil
}

// seemsRenamed reports whether the workload may be the target with a prefix or suffix. Kustomize gives the
// ScaledObject's name the same ones, and leaves its scaleTargetRef alone.
func (c *checker) seemsRenamed(s *scaler, w *workload) bool {
	prefix, suffix, _ := strings.Cut(w.name, s.target.name)
	sharesAffixes := strings.HasPrefix(s.name, prefix) && strings.HasSuffix(s.name, suffix)
	return strings.Contains("-"+w.name+"-", "-"+s.target.name+"-") && (sharesAffixes || c.seemsScalable(w))
}

// seemsScalable tells a worker from the likes of its broker, which has a Service or a fixed count.
func (c *checker) seemsScalable(w *workload) bool {
	hasService := c.services.find(w.object, reference{kind: "Service", name: w.name}) != nil
	return w.mainContainers()[0].hasGPU || (w.replicasLine == 0 && !hasService)
}

func (c *checker) reportUnseenTarget(s *scaler) {
	missing := s.target.String() + " is not in the input"
	if meant := c.suspect(s); meant != nil {
		c.add(Warning, s.place, advice{
			rule:        "target-unseen",
			problem:     missing + ", but " + meant.place.object + " is",
			consequence: "Nothing scales that one. If it is the one meant, KEDA finds nothing to scale.",
			fix: "Correct scaleTargetRef, or name the target's file too. " +
				"Kustomize renames it only with a nameReference for ScaledObjects.",
		})
		return
	}
	c.add(Note, s.place, advice{
		rule:        "target-unseen",
		problem:     missing,
		consequence: "Its pod template and spec.replicas were not checked.",
		fix:         "Name its file too.",
	})
}

func nearlySame(a, b string) bool { return spelling.Nearest(a, []string{b}, maxSlips) != "" }
