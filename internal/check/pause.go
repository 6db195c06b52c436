package check

import (
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/kube"
)

// Pause is an annotation that overrides a ScaledObject's or ScaledJob's triggers.
type Pause struct{ Annotation, Effect string }

// StopsKEDA tells the pauses under which KEDA no longer polls the object, or takes up its edits.
func (p Pause) StopsKEDA() bool {
	return strings.HasSuffix(p.Annotation, "/paused") || strings.HasSuffix(p.Annotation, "/paused-replicas")
}

// FindPause returns the first such annotation that is in force. The one that inferscale sets overrides nothing.
func FindPause(annotations map[string]string) (pause Pause, found bool) {
	const prefix, fixedCount = "autoscaling.keda.sh/", "autoscaling.keda.sh/paused-replicas"
	for _, pause := range []Pause{
		{fixedCount, "holds it at a fixed count"},
		{prefix + "paused", "stops all scaling"},
		{prefix + "paused-scale-out", "stops it from growing"},
		{prefix + "paused-scale-in", "stops it from shrinking"},
		{kube.ForceActivation, "keeps it awake"},
	} {
		if pause.Annotation == kube.ForceActivation && kube.IsKeptAwake(annotations) {
			continue
		}
		text, written := annotations[pause.Annotation]
		// KEDA takes any value but a readable false as true.
		on, err := strconv.ParseBool(text)
		if written && (on || err != nil || pause.Annotation == fixedCount) {
			return pause, true
		}
	}
	return Pause{}, false
}

func (c *checker) checkPause(s *scaler, annotations value) {
	pause, found := FindPause(texts(annotations))
	if found {
		c.add(Warning, s.at(annotations.Fields()[pause.Annotation].Line()), advice{
			rule:        "paused",
			problem:     "the annotation " + pause.Annotation + " " + pause.Effect,
			consequence: "It overrides inferscale's answer, and each apply puts it back.",
			fix:         "Remove it.",
		})
	}
}
