package check

import (
	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// llmServiceSpec is the spec of KServe's LLMInferenceService, or of its prefill part.
type llmServiceSpec struct {
	// Worker makes each replica a LeaderWorkerSet's group.
	Worker  value `yaml:"worker"`
	Prefill value `yaml:"prefill"`
	Scaling struct {
		Minimum value `yaml:"minReplicas"`
		Maximum value `yaml:"maxReplicas"`
		// KEDA has a ScaledObject's other fields, which KServe copies into one.
		KEDA value `yaml:"keda"`
	} `yaml:"scaling"`
}

// readLLMInferenceService takes the ScaledObjects that KServe will make. The pod templates are passed over,
// since KServe merges them with presets that are not in the input.
func (c *checker) readLLMInferenceService(o object, m *manifest) {
	main := yamldoc.Decode[llmServiceSpec](m.Spec)
	c.readLLMScaling(o, &main, "")
	prefill := yamldoc.Decode[llmServiceSpec](main.Prefill)
	c.readLLMScaling(o, &prefill, "-prefill")
}

func (c *checker) readLLMScaling(o object, part *llmServiceSpec, suffix string) {
	if !part.Scaling.KEDA.Present() {
		return
	}
	s := &scaler{object: o, makesTarget: true, target: reference{"Deployment", o.name + "-kserve" + suffix}}
	if part.Worker.Present() {
		s.target = reference{leaderWorkerSet, o.name + "-kserve-mn" + suffix}
	}
	c.autoscalers.add(&autoscaler{object: o}, s.target)
	spec := yamldoc.Decode[scalerSpec](part.Scaling.KEDA)
	c.readTriggers(s, spec.Triggers)
	if len(s.triggers) == 0 {
		return
	}
	c.scalers = append(c.scalers, s)
	s.minimum = c.readSetting(o, part.Scaling.Minimum, 1)
	s.maximum = c.readSetting(o, part.Scaling.Maximum, kedaapi.DefaultMaxReplicas)
	c.readScaledObject(s, &spec)
}
