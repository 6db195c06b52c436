package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

// The defaults of KEDA, the HPA and Kubernetes. The settings that are not here default to zero.
const (
	defaultMaxReplicas       = 100
	defaultCooldownSeconds   = 300
	defaultDownWindowSeconds = 300
	defaultGraceSeconds      = 30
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
		c.checkWorkloadsFile(file, m.Workloads)
	case !c.overLimit():
		c.readObject(file, &m)
	}
}

func (c *checker) readManifests(file string, list value) {
	for _, item := range list.Items() {
		c.readManifest(file, item)
	}
}

func (c *checker) readObject(file string, m *manifest) {
	if c.objectCount == maxObjects {
		c.add(Error, place{file: file, line: m.Line()}, advice{
			rule:        "too-large",
			problem:     fmt.Sprintf("the input has over %d objects", maxObjects),
			consequence: notChecked,
			fix:         "Check fewer files at once.",
		})
	}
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
		c.readScaler(o, m)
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

func (c *checker) readScaler(o object, m *manifest) {
	spec := yamldoc.Decode[scalerSpec](m.Spec)
	s := &scaler{
		object: o,
		job:    o.kind == "ScaledJob",
		target: reference{kind: cmp.Or(spec.Target.Kind.Text(), "Deployment"), name: spec.Target.Name.Text()},
	}
	if !s.job {
		found := &autoscaler{object: o}
		for _, owner := range m.Metadata.Owners {
			found.owner = owner.Name.Text()
		}
		c.autoscalers[s.target] = append(c.autoscalers[s.target], found)
	}
	if o.kind != "HorizontalPodAutoscaler" {
		c.checkSpecFields(o, m.Spec)
	}
	c.readTriggers(s, spec.Triggers)
	if len(s.triggers) == 0 {
		return
	}
	c.scalers = append(c.scalers, s)

	s.minimum = c.readSetting(o, spec.Minimum, 0)
	s.maximum = c.readSetting(o, spec.Maximum, defaultMaxReplicas)
	if s.job {
		readScaledJob(s, &spec)
		return
	}
	s.adoptsHPA = m.Metadata.Annotations.AdoptsHPA.Text() == "true"
	c.readScaledObject(s, &spec)
}

func readScaledJob(s *scaler, spec *scalerSpec) {
	s.envContainer = spec.EnvContainer.Text()
	s.jobTemplate = &workload{object: s.object, containers: readContainers(spec.Job.Template.Pod.Containers)}
	s.strategy = spec.Scaling.Strategy.Text()
	s.strategyLine = spec.Scaling.Strategy.Line()
}

func (c *checker) readScaledObject(s *scaler, spec *scalerSpec) {
	s.envContainer = spec.Target.EnvContainer.Text()
	s.idle = c.readSetting(s.object, spec.Idle, 0)
	s.cooldown = c.readSetting(s.object, spec.Cooldown, defaultCooldownSeconds)

	hpa := spec.Advanced.HPA
	s.hpaName = cmp.Or(hpa.Name.Text(), kedaHPAPrefix+s.name)
	s.downWindow = c.readSetting(s.object, hpa.Behavior.Down.Window, defaultDownWindowSeconds)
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
			fix:         safeFallback,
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

func (c *checker) readWorkload(o object, m *manifest) {
	spec := yamldoc.Decode[workloadSpec](m.Spec)
	if !spec.Template.Present() && !spec.Replicas.Present() {
		return
	}
	pod := spec.Template.Pod
	w := &workload{object: o, grace: setting{value: defaultGraceSeconds}, containers: readContainers(pod.Containers)}
	// An object that was read back from a cluster has a UID, and always has spec.replicas.
	if spec.Replicas.Present() && !m.Metadata.UID.Present() {
		w.replicasLine = spec.Replicas.Line()
	}
	if seconds, ok := pod.Grace.Count(); ok {
		w.grace = setting{value: seconds, line: pod.Grace.Line()}
	}
	c.workloads[o.reference] = append(c.workloads[o.reference], w)
	c.workloadsByFile[o.file] = append(c.workloadsByFile[o.file], w)
}

func readContainers(specs []containerSpec) []container {
	var containers []container
	for _, spec := range specs {
		found := container{name: spec.Name.Text(), resolves: map[string]bool{}, hasEnvFrom: len(spec.EnvFrom) > 0}
		for _, variable := range spec.Env {
			referenced := variable.From.Secret.Present() || variable.From.ConfigMap.Present()
			found.resolves[variable.Name.Text()] = variable.Literal.Text() != "" || referenced
		}
		containers = append(containers, found)
	}
	return containers
}
