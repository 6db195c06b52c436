package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// The defaults of Kubernetes.
const (
	defaultGraceSeconds = 30
	defaultProbeSeconds = 1
)

// readManifest takes an object, a list of objects or a workloads file.
func (c *checker) readManifest(file string, root value) {
	m := yamldoc.Decode[manifest](root)
	switch kind := m.Kind.Text(); {
	case root.IsList():
		c.readManifests(file, root)
	case strings.HasSuffix(kind, "List"):
		c.readManifests(file, m.ListItems)
	case kind == "":
		c.readWorkloadsFile(file, m.Workloads)
	default:
		c.readObject(file, &m)
	}
}

func (c *checker) readManifests(file string, list value) {
	for _, item := range list.Items() {
		c.readManifest(file, item)
	}
}

func (c *checker) readObject(file string, m *manifest) {
	c.objectCount++
	o := newObject(file, m)
	if repeats := m.Repeats(); len(repeats) > 0 {
		c.add(Error, o.at(repeats[0].Line), advice{
			rule:        "syntax",
			problem:     fmt.Sprintf("the key %.64q is written twice", repeats[0].Key),
			consequence: "Only the last one counts, so an object or a part of one is lost.",
			fix:         "Put a --- line between objects, or remove one of the keys.",
		})
	}
	c.checkKind(o)
	switch o.kind {
	case "HorizontalPodAutoscaler", "ScaledObject", "ScaledJob":
		before := len(c.report.Findings)
		s := c.readScaler(o, m)
		s.findings = slices.Clone(c.report.Findings[before:])
		c.survey(s, m)
	case "HTTPScaledObject":
		c.readHTTPScaledObject(o, m)
	case "LLMInferenceService":
		c.readLLMInferenceService(o, m)
	case "Service":
		c.readService(o, m)
	case "Secret":
		c.readSecret(o, m)
	case "TriggerAuthentication", kedaapi.ClusterAuthentication:
		c.readAuthentication(o, m)
	default:
		c.readWorkload(o, m)
	}
}

func newObject(file string, m *manifest) object {
	o := object{
		reference: reference{kind: m.Kind.Text(), name: m.Metadata.Name.Text()},
		namespace: m.Metadata.Namespace.Text(),
	}
	qualified := reference{kind: o.kind, name: strings.TrimPrefix(o.namespace+"/"+o.name, "/")}
	o.place = place{file: file, line: m.Line(), object: strings.TrimSpace(qualified.String())}
	return o
}

func (c *checker) readScaler(o object, m *manifest) *scaler {
	spec := yamldoc.Decode[scalerSpec](m.Spec)
	s := &scaler{
		object: o,
		job:    o.kind == "ScaledJob",
		target: spec.target(),
	}
	if !s.job {
		found := &autoscaler{object: o}
		for _, owner := range m.Metadata.Owners {
			found.owner = owner.Name.Text()
		}
		c.autoscalers.add(found, s.target)
	}
	if o.kind == "HorizontalPodAutoscaler" {
		c.readPlainHPA(s, spec.Metrics)
		return s
	}
	c.checkSpecFields(o, m.Spec)
	c.readTriggers(s, spec.Triggers)
	if s.job {
		readScaledJob(s, &spec)
	} else {
		s.envContainer = spec.Target.EnvContainer.Text()
		s.holder = c.readTriggerHolder(o, m, &spec)
	}
	if len(s.triggers) == 0 {
		return s
	}
	c.scalers = append(c.scalers, s)
	c.checkPause(s, m.Metadata.Annotations)

	s.minimum = c.readSetting(o, spec.Minimum, 0)
	s.maximum = c.readSetting(o, spec.Maximum, kedaapi.DefaultMaxReplicas)
	if !s.job {
		s.adoptsHPA = m.isAnnotated("scaledobject.keda.sh/transfer-hpa-ownership")
		c.readScaledObject(s, &spec)
	}
	return s
}

func (s *scalerSpec) target() reference {
	return reference{kind: cmp.Or(s.Target.Kind.Text(), kedaapi.DefaultTargetKind), name: s.Target.Name.Text()}
}

func (m *manifest) isAnnotated(name string) bool {
	return m.Metadata.Annotations.Fields()[name].Text() == "true"
}

func readScaledJob(s *scaler, spec *scalerSpec) {
	s.envContainer = spec.EnvContainer.Text()
	s.jobTemplate = newWorkload(s.object, &spec.Job)
	s.strategy = newField(spec.Scaling.Strategy)
}

func (c *checker) readScaledObject(s *scaler, spec *scalerSpec) {
	s.idle = c.readSetting(s.object, spec.Idle, 0)
	s.polling = c.readSetting(s.object, spec.Polling, kedaapi.DefaultPollingSeconds)
	s.cooldown = c.readSetting(s.object, spec.Cooldown, kedaapi.DefaultCooldownSeconds)

	s.modifiers = readModifiers(s.object, spec.Advanced.Modifiers)

	hpa := spec.Advanced.HPA
	s.hpaName = cmp.Or(hpa.Name.Text(), kedaapi.HPAPrefix+s.name)
	s.downWindow = c.readSetting(s.object, hpa.Behavior.Down.Window, kedaapi.DefaultDownWindowSeconds)
	s.upWindow = c.readSetting(s.object, hpa.Behavior.Up.Window, 0)

	fallback := spec.Fallback
	s.fallbackReplicas = c.readSetting(s.object, fallback.Replicas, 0)
	s.fallbackBehavior = fallback.Behavior.Text()
	complete := fallback.Replicas.Present() && fallback.Threshold.Present()
	if fallback.Present() && !complete {
		c.add(Error, s.at(fallback.Line()), advice{
			rule:        "bad-field",
			problem:     "fallback lacks replicas or failureThreshold",
			consequence: refusedByAPI,
			fix:         removeFallback,
		})
	}
}

func (c *checker) readSetting(o object, field value, preset int) setting {
	if number, ok := field.Count(); ok {
		return setting{value: number, line: field.Line()}
	}
	if field.Present() {
		c.add(Error, o.at(field.Line()), advice{
			rule:        "bad-field",
			problem:     field.Key() + " is not a whole number",
			consequence: refusedByAPI,
			fix:         "Write 0 or more, with no quotes and no unit.",
		})
	}
	return setting{value: preset}
}

// readHTTPScaledObject notes the ScaledObject that the KEDA HTTP add-on makes, unless it is told not to.
func (c *checker) readHTTPScaledObject(o object, m *manifest) {
	if !m.isAnnotated(skipScaledObject) {
		spec := yamldoc.Decode[scalerSpec](m.Spec)
		c.autoscalers.add(&autoscaler{object: o}, spec.target())
	}
}

func (c *checker) readService(o object, m *manifest) {
	spec := yamldoc.Decode[serviceSpec](m.Spec)
	c.services.add(o, &service{
		object: o, headless: spec.ClusterIP.Text() == "None", isAlias: spec.Type.Text() == "ExternalName",
		selector: spec.Selector.Texts(),
	})
}

func (c *checker) readSecret(o object, m *manifest) {
	keys := slices.Collect(maps.Keys(m.Data.Fields()))
	keys = slices.AppendSeq(keys, maps.Keys(m.StringData.Fields()))
	c.secrets.add(o, &secret{keys: keys})
}
