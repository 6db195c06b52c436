package check

import (
	"fmt"
	"slices"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// These are the longest waits, in seconds, that are not worth a warning.
const (
	// harmlessWindow is two HPA syncs.
	harmlessWindow = 30
	// harmlessCooldown leaves room above KEDA's default pollingInterval.
	harmlessCooldown = 60
)

const removeFallback = "Remove fallback. Without one, the replicas stay as they are while the queue cannot be read."

var setKEDATimes = fmt.Sprintf("Set pollingInterval: %.0f and cooldownPeriod: %.0f.",
	setup.PollingInterval.Seconds(), setup.CooldownPeriod.Seconds())

func (c *checker) checkBounds(s *scaler) {
	if s.minimum.value > s.maximum.value && !s.job {
		c.add(Error, s.at(s.minimum.line), advice{
			rule: "bad-field",
			problem: fmt.Sprintf("minReplicaCount (%d) is above maxReplicaCount (%d)",
				s.minimum.value, s.maximum.value),
			consequence: "KEDA refuses the ScaledObject.",
			fix:         "Lower the one or raise the other.",
		})
	}
	if s.idle.given() && s.idle.value >= s.minimum.value {
		c.add(Error, s.at(s.idle.line), advice{
			rule:        "bad-field",
			problem:     "idleReplicaCount is not below minReplicaCount",
			consequence: "KEDA refuses the ScaledObject.",
			fix:         "Remove idleReplicaCount, or raise minReplicaCount.",
		})
	}
}

// mayWake is true of a queue that outlives the pods. A trigger with mistakes may turn out to have one.
func (t *scalerTrigger) mayWake() bool { return t.config == nil || t.config.Upstream != "" }

// mayCoolDown is true unless inferscale is known to remove idle replicas at once.
func (t *scalerTrigger) mayCoolDown() bool {
	return t.config == nil || t.config.LearnsCooldown || t.config.Cooldown > 0
}

func (c *checker) checkWaking(s *scaler) {
	if !s.reachesZero() {
		return
	}
	if s.otherWakers <= 0 && !slices.ContainsFunc(s.triggers, (*scalerTrigger).mayWake) {
		fix := "Set minReplicaCount: 1, or add a source that outlives the pods, as in queueSource: gateway,pods."
		if s.idle.given() {
			fix = "Remove idleReplicaCount, or add a source that outlives the pods, as in queueSource: gateway,pods."
		}
		c.add(Error, s.triggers[0].key("queueSource"), advice{
			rule:        "cannot-wake",
			problem:     "the minimum is zero, and the only queue is in the pods",
			consequence: "Once the last pod is gone, nothing can wake the workload.",
			fix:         fix,
		})
	}
	for _, t := range s.triggers {
		if !t.mayWake() {
			continue
		}
		if !t.push && !s.job {
			c.add(Warning, t.place, advice{
				rule:    "slow-wake",
				problem: "the trigger's type is external",
				consequence: "Work waits for KEDA's next poll, 30 s apart by default, " +
					"before the first pod is asked for.",
				fix: "Set type: external-push.",
			})
		}
		if t.config != nil && s.otherWakers <= 0 {
			c.checkActivation(t)
		}
	}
}

func (c *checker) checkActivation(t *scalerTrigger) {
	if t.config.ActivationDepth >= 1 && t.config.ActivationMaxWait == 0 {
		c.add(Warning, t.key("activationQueueDepth"), advice{
			rule:    "stranded-jobs",
			problem: "activationQueueDepth is set without activationMaxWait",
			consequence: fmt.Sprintf("Up to %d jobs can wait for ever while the workload sleeps.",
				int(t.config.ActivationDepth)),
			fix: "Add activationMaxWait, such as 5m, or remove activationQueueDepth.",
		})
	}
	if key := t.config.Traits.PodMetricKey; key != "" {
		c.add(Warning, t.key(key), advice{
			rule:    "cannot-wake",
			problem: "the minimum is zero, and " + key + " reads a model server's own metric",
			consequence: "If that server is this workload, " +
				"the metric goes with the last pod and new work cannot wake it.",
			fix: "Set minReplicaCount: 1, or query the broker or gateway in front of it.",
		})
	}
}

func (c *checker) checkStrategy(s *scaler) {
	if s.strategy.text == "eager" {
		c.add(Warning, s.at(s.strategy.line), advice{
			rule:    "job-strategy",
			problem: "the scalingStrategy is eager",
			consequence: "Every poll starts more Jobs for the same items until a pod claims them, " +
				"and GPU pods start slowly.",
			fix: "Use the strategy default or accurate.",
		})
	}
}

// checkCooldown is about the edit that introduces inferscale, which KEDA may take up before inferscale has
// set force-activation, and about every edit where it may not set that.
func (c *checker) checkCooldown(s *scaler) {
	if !s.reachesZero() || s.cooldown.value > s.polling.value {
		return
	}
	c.add(Warning, s.at(s.polling.line).at(s.cooldown.line), advice{
		rule: "short-cooldown",
		problem: fmt.Sprintf("cooldownPeriod (%s) is not above pollingInterval (%s)",
			seconds(s.cooldown), seconds(s.polling)),
		consequence: "After an edit, KEDA can find a busy object inactive for one poll, and take it to zero.",
		fix:         setKEDATimes,
	})
}

func (c *checker) checkWindows(s *scaler) {
	const behavior = "advanced.horizontalPodAutoscalerConfig.behavior"
	if s.upWindow.value > harmlessWindow {
		c.add(Warning, s.at(s.upWindow.line), advice{
			rule:        "stacked-window",
			problem:     "the HPA's scale-up window is " + seconds(s.upWindow),
			consequence: "Growth waits that long on top of the pods' start-up time.",
			fix:         "Set " + behavior + ".scaleUp.stabilizationWindowSeconds: 0.",
		})
	}
	// A cooldown of zero hands the waiting to KEDA and the HPA on purpose.
	if !slices.ContainsFunc(s.triggers, (*scalerTrigger).mayCoolDown) {
		return
	}
	if s.downWindow.value > harmlessWindow {
		c.add(Warning, s.at(s.downWindow.line), advice{
			rule:        "stacked-window",
			problem:     "the HPA's scale-down window is " + seconds(s.downWindow),
			consequence: "It starts after inferscale's scaleDownCooldown, so idle GPUs stay that much longer.",
			fix:         "Set " + behavior + ".scaleDown.stabilizationWindowSeconds: 0.",
		})
	}
	if s.reachesZero() && s.cooldown.value > harmlessCooldown {
		c.add(Warning, s.at(s.cooldown.line), advice{
			rule:        "stacked-window",
			problem:     "KEDA's cooldownPeriod is " + seconds(s.cooldown),
			consequence: "It starts after inferscale's scaleDownCooldown, so the last idle GPU stays that much longer.",
			fix:         setKEDATimes,
		})
	}
}

func seconds(s setting) string {
	if s.given() {
		return fmt.Sprintf("%d s", s.value)
	}
	return fmt.Sprintf("%d s by default", s.value)
}

func (c *checker) checkFallback(s *scaler) {
	replicas := s.fallbackReplicas
	if !replicas.given() {
		return
	}
	at := s.at(replicas.line)
	mayLower := slices.Contains([]string{"", "static", "currentReplicasIfLower"}, s.fallbackBehavior)
	keeps := slices.Contains([]string{"currentReplicas", "currentReplicasIfHigher", "scalingModifiers"},
		s.fallbackBehavior)
	switch {
	case !mayLower && !keeps:
		c.add(Error, at, advice{
			rule:        "bad-field",
			problem:     "fallback.behavior is not one that KEDA knows",
			consequence: refusedByAPI,
			fix:         removeFallback,
		})
	case mayLower && replicas.value < s.maximum.value:
		c.add(Warning, at, advice{
			rule:        "unsafe-fallback",
			problem:     fmt.Sprintf("fallback can lower the count to %d", replicas.value),
			consequence: "When the queue cannot be read, KEDA shrinks a busy fleet.",
			fix:         removeFallback,
		})
	case !s.reachesZero():
	case replicas.value == 0:
		c.add(Warning, at, advice{
			rule:        "unsafe-fallback",
			problem:     "fallback.replicas is 0",
			consequence: "Whatever the behavior, KEDA can take a busy fleet to zero when the queue cannot be read.",
			fix:         removeFallback,
		})
	default:
		c.add(Note, at, advice{
			rule:        "waking-fallback",
			problem:     "the workload can sleep, and has a fallback",
			consequence: "While the broker cannot be read, KEDA wakes every sleeping workload that has one.",
			fix: "Remove fallback, unless inferscale may not set KEDA's force-activation here: " +
				"it lacks the right to patch this object, or the object has scalingModifiers.",
		})
	}
}

func (c *checker) checkPause(s *scaler, annotations value) {
	pause, found := kedaapi.FindPause(annotations.Texts())
	if found {
		c.add(Warning, s.at(annotations.Fields()[pause.Annotation].Line()), advice{
			rule:        "paused",
			problem:     "the annotation " + pause.Annotation + " " + pause.Effect,
			consequence: "It overrides inferscale's answer, and each apply puts it back.",
			fix:         "Remove it.",
		})
	}
}
