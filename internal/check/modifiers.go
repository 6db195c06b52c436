package check

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var identifierPattern = regexp.MustCompile(`[A-Za-z_][A-Za-z0-9_]*`)

// modifiers is a ScaledObject's scalingModifiers. Its settings replace those of every trigger.
type modifiers struct {
	place
	formula                              string
	metricType, target, activationTarget field
}

func readModifiers(o object, spec modifiersSpec) *modifiers {
	if spec.Formula.Text() == "" {
		return nil
	}
	return &modifiers{
		place: o.at(spec.Formula.Line()), formula: spec.Formula.Text(),
		metricType: newField(spec.MetricType), target: newField(spec.Target),
		activationTarget: newField(spec.ActivationTarget),
	}
}

func (c *checker) checkModifiers(s *scaler) {
	m := s.modifiers
	if m == nil {
		return
	}
	names := identifierPattern.FindAllString(m.formula, -1)
	counted := false
	for _, t := range s.triggers {
		if !slices.Contains(names, t.name) && !strings.Contains(m.formula, strconv.Quote(t.name)) {
			c.add(Warning, t.place, advice{
				rule:        "scaling-modifiers",
				problem:     "the scalingModifiers formula does not name this trigger",
				consequence: "The formula alone scales the workload, so inferscale's answer is unused.",
				fix:         "Give the trigger a name, and use it in the formula.",
			})
			continue
		}
		counted = true
		if t.config != nil && t.config.ActivationDepth >= 1 {
			c.add(Warning, t.key("activationQueueDepth"), advice{
				rule:        "ignored-key",
				problem:     "activationQueueDepth is set under scalingModifiers",
				consequence: "The formula's value decides when the workload wakes, so any job wakes it.",
				fix:         "Remove one of the two.",
			})
		}
	}
	if counted {
		c.checkMetricType(m.at(m.metricType.line), "scalingModifiers.metricType", m.metricType.text)
		c.checkFormulaTargets(s, m)
	}
}

func (c *checker) checkFormulaTargets(s *scaler, m *modifiers) {
	target, err := strconv.ParseFloat(m.target.text, 64)
	// A formula that multiplies or divides may undo any target.
	rescales := strings.ContainsAny(m.formula, "*/")
	switch {
	case err != nil || target <= 0:
		c.add(Error, m.at(m.target.line), advice{
			rule:        "bad-field",
			problem:     "scalingModifiers.target is not a number above zero",
			consequence: "KEDA refuses the ScaledObject.",
			fix:         `Set target: "1".`,
		})
		return
	case target != 1 && !rescales:
		c.add(Warning, m.at(m.target.line), advice{
			rule:        "scaling-modifiers",
			problem:     fmt.Sprintf("scalingModifiers.target is %g", target),
			consequence: "inferscale reports a replica count, which the HPA then divides by that.",
			fix:         `Set target: "1", and divide the other triggers in the formula.`,
		})
	}
	activation, _ := strconv.ParseFloat(m.activationTarget.text, 64)
	if activation >= target && s.reachesZero() {
		c.add(Warning, m.at(m.activationTarget.line), advice{
			rule:        "scaling-modifiers",
			problem:     "scalingModifiers.activationTarget is a replica's worth or more",
			consequence: "It replaces inferscale's own activity, so KEDA removes the last pod while its job runs.",
			fix:         "Remove activationTarget.",
		})
	}
}
