package check

import (
	"cmp"
	"fmt"
	"math"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	leaderWorkerSet = "LeaderWorkerSet"
	// skipScaledObject keeps an HTTPScaledObject from making a ScaledObject.
	skipScaledObject = "httpscaledobject.keda.sh/skip-scaledobject-creation"
	// shutdownMarginSeconds is suggested on top of a job's length, for the process to end.
	shutdownMarginSeconds = 30
)

func (c *checker) checkTarget(s *scaler, target *workload) {
	if s.target.name == "" {
		c.add(Error, s.place, advice{
			rule:        "bad-field",
			problem:     "scaleTargetRef.name is missing",
			consequence: refusedByAPI,
			fix:         "Name the Deployment to scale.",
		})
		return
	}
	c.checkRivals(s)
	c.checkProtection(s)
	if target == nil {
		if !s.makesTarget {
			c.reportUnseenTarget(s)
		}
		return
	}
	c.checkReplicas(s, target)
	if len(target.containers) > 0 {
		c.checkGrace(s, target)
	}
	c.checkPrograms(s, target)
}

func (c *checker) checkProtection(s *scaler) {
	var consequence string
	switch kube.RemovalOf(s.target.kind) {
	case signal.RemovesCheapest:
		return
	case signal.RemovesHighest:
		consequence = "It ignores pod-deletion-cost and removes its highest ordinal. inferscale can only keep " +
			"the count above the highest that holds a broker's job, and so keeps idle ones too."
	case signal.RemovesAny:
		consequence = "Unless ReplicaSets own its pods, pod-deletion-cost is ignored, " +
			"and inferscale keeps every pod while one holds a broker's job."
	}
	for _, t := range s.triggers {
		if t.config != nil && t.config.ProtectBusyPods == trigger.ProtectAlways {
			c.add(Warning, t.key("protectBusyPods"), advice{
				rule:        "unprotected-pods",
				problem:     fmt.Sprintf("protectBusyPods is set for a %.63s", s.target.kind),
				consequence: consequence,
				fix:         "Use a Deployment, or remove the key and rely on the grace period.",
			})
		}
	}
}

func (c *checker) checkReplicas(s *scaler, target *workload) {
	if target != nil && target.replicasLine > 0 {
		c.add(Warning, target.at(target.replicasLine), advice{
			rule:        "fixed-replicas",
			problem:     "spec.replicas is set, and " + s.place.object + " scales it",
			consequence: "Each apply or GitOps sync resets the count, which stops busy pods or starts idle ones.",
			fix:         "Remove spec.replicas.",
		})
	}
}

func mayShareNamespace(a, b object) bool {
	return a.namespace == b.namespace || a.namespace == "" || b.namespace == ""
}

func (c *checker) checkRivals(s *scaler) {
	for _, rival := range c.autoscalers.of(s.object, s.target) {
		if s.owns(rival) || rival.reference == s.reference {
			continue
		}
		severity, problem := Error, fmt.Sprintf("%s also scales %s", rival.place, s.target)
		if cmp.Or(s.namespace, "default") != cmp.Or(rival.namespace, "default") {
			severity, problem = Warning, problem+", if both go to one namespace"
		}
		fix := "Delete the other one. Its metrics can become triggers of this ScaledObject."
		if rival.kind == "HTTPScaledObject" {
			fix = "Annotate it with " + skipScaledObject + `: "true".`
		}
		c.add(severity, s.place, advice{
			rule:        "second-hpa",
			problem:     problem,
			consequence: "KEDA refuses the ScaledObject, or two HPAs undo each other's changes.",
			fix:         fix,
		})
	}
}

// owns reports whether the autoscaler is the HPA that KEDA made, or will adopt, for this ScaledObject.
func (s *scaler) owns(hpa *autoscaler) bool {
	if hpa.kind == s.kind {
		return false
	}
	owned := s.name != "" && hpa.owner == s.name
	adopted := s.adoptsHPA && hpa.name == s.hpaName
	return owned || adopted || hpa.name == kedaapi.HPAPrefix+s.name
}

// jobLength returns the seconds that a stopping pod needs, and what says so.
func jobLength(config *trigger.Config) (int, string) {
	length, key := config.StatedLongestJob(), "longestJob"
	target := config.Latency.Target
	if config.Latency.Kind != trigger.LatencyRequest {
		target = 0
	}
	switch {
	case config.LongestJob > 0:
	case length == 0, config.Learned() && target > length:
		// Learned sizing may stop a busy pod and count on it to drain, so the slowest job must fit too.
		length, key = target, "latencyTarget"
	default:
		key = fmt.Sprintf("serviceTime, times %d for a long one,", trigger.LongJobFactor)
	}
	return int(math.Ceil(length.Seconds())), key
}

// longestJob is the highest jobLength of the valid triggers.
func (s *scaler) longestJob() (longest int, key string) {
	for _, t := range s.triggers {
		if t.config == nil {
			continue
		}
		length, from := jobLength(t.config)
		if length > longest {
			longest, key = length, from
		}
	}
	return longest, key
}

func (c *checker) checkGrace(s *scaler, target *workload) {
	for _, t := range s.triggers {
		if t.config == nil {
			continue
		}
		needed, key := jobLength(t.config)
		runsJobs := t.config.Upstream != "" && !t.config.Traits.HoldsRequests
		problem := "terminationGracePeriodSeconds is " + seconds(target.grace)
		var fix string
		switch {
		case needed > target.grace.value:
			problem += fmt.Sprintf(", and %s says that a job can take %d s", key, needed)
			fix = fmt.Sprintf("Set terminationGracePeriodSeconds: %d, or more if the longest job needs it.",
				needed+shutdownMarginSeconds)
		case needed == 0 && !target.grace.given() && (runsJobs || t.config.Learned()):
			problem += ", and nothing says how long a job takes"
			fix = "Set terminationGracePeriodSeconds above the longest job, or give the trigger a serviceTime or longestJob."
		default:
			continue
		}
		c.add(Warning, target.at(target.grace.line), advice{
			rule:        "short-grace",
			problem:     problem,
			consequence: graceConsequence(t.config, target.grace),
			fix:         fix,
		})
	}
}

func graceConsequence(config *trigger.Config, grace setting) string {
	const evicted = " A rollout or a node's drain still kills such a job."
	isStated := config.StatedLongestJob().Seconds() > float64(grace.value)
	switch {
	case !config.SparesBusyPods() || !config.RunsJobs() || !config.Traits.SeesRunning:
		return "A job that is still running that long after scale-in is killed."
	case !isStated && config.ProtectBusyPods == trigger.ProtectAuto:
		return "Scale-in spares only the jobs that inferscale expects to run that long. Any other that does is killed."
	case config.Traits.SeesPods:
		return "Scale-in must keep every pod that holds a job." + evicted
	}
	return "The source cannot tell which pod is busy, so nothing scales in while any job runs." + evicted
}
