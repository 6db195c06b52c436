package check

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxSlips is how many letters of a name may be wrong for it to count as misspelt.
	maxSlips = 2
	// maxNameBytes is Kubernetes' limit. Comparing names takes the product of their lengths.
	maxNameBytes = 253
	// maxSuspects is how many workloads each missing target is compared with, which keeps check linear.
	maxSuspects = 16
	// maxAffixParts is how many parts, between dashes, Kustomize is taken to add at each end of a name.
	maxAffixParts = 3
)

// unscaledIndex holds the workloads that nothing in the input scales. One of them may be what a
// scaleTargetRef was meant to name.
type unscaledIndex struct {
	byFile map[location][]*workload
	// byCore has each under its name less any prefix and suffix, and under no kind.
	byCore index[workload]
}

func (c *checker) indexUnscaled() {
	c.unscaled = unscaledIndex{byFile: map[location][]*workload{}, byCore: index[workload]{}}
	for _, w := range c.workloadsInOrder {
		if !w.isScalable() || c.autoscalers.scales(w.object) {
			continue
		}
		for _, namespace := range []string{w.namespace, anyNamespace} {
			at := location{namespace: namespace, path: w.file}
			c.unscaled.byFile[at] = append(c.unscaled.byFile[at], w)
		}
		for _, core := range cores(w.name) {
			renamed := w.object
			renamed.reference = reference{name: core}
			c.unscaled.byCore.add(renamed, w)
		}
	}
}

func (w *workload) isScalable() bool { return !slices.Contains([]string{"DaemonSet", "Job"}, w.kind) }

// cores returns the names that namePrefix and nameSuffix could have turned into this one.
func cores(name string) []string {
	parts := strings.Split(name, "-")
	var found []string
	for start := range min(maxAffixParts+1, len(parts)) {
		for end := max(len(parts)-maxAffixParts, start+1); end <= len(parts); end++ {
			found = append(found, strings.Join(parts[start:end], "-"))
		}
	}
	return found
}

// suspect returns the unscaled workload that was most likely meant, or nil.
func (c *checker) suspect(s *scaler) *workload {
	if c.unscaled.byFile == nil {
		c.indexUnscaled()
	}
	var beside []*workload
	for _, namespace := range s.namespacesInReach() {
		all := c.unscaled.byFile[location{namespace: namespace, path: s.file}]
		beside = append(beside, all[:min(len(all), maxSuspects)]...)
	}
	renamed := c.unscaled.byCore.find(s.object, reference{name: s.target.name})
	if renamed != nil && (renamed.name == s.target.name || sharesAffixes(s, renamed) || c.seemsScalable(renamed)) {
		return renamed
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

// sharesAffixes reports whether the ScaledObject's name has what was added to the workload's.
func sharesAffixes(s *scaler, renamed *workload) bool {
	prefix, suffix, _ := strings.Cut(renamed.name, s.target.name)
	return strings.HasPrefix(s.name, prefix) && strings.HasSuffix(s.name, suffix)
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

func nearlySame(a, b string) bool {
	if len(a) > maxNameBytes || len(b) > maxNameBytes {
		return false
	}
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= maxSlips
}
