package check

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reference names an object within a namespace.
type reference struct{ kind, name string }

func (r reference) String() string { return fmt.Sprintf("%.63s %.253s", r.kind, r.name) }

// object is what every manifest has. Only the fields that rules need outlive the document.
type object struct {
	place
	reference
	// namespace is "" where it is left to kubectl or Helm.
	namespace string
}

// setting is a number in a manifest, or its default.
type setting struct {
	value int
	// line is zero where the default applies.
	line int
}

func (s setting) given() bool { return s.line > 0 }

// scaler is a ScaledObject or ScaledJob that has an inferscale trigger.
type scaler struct {
	object
	job      bool
	triggers []*scalerTrigger
	// otherWaker is set when a trigger that is not ours can wake the workload.
	otherWaker bool

	target       reference
	envContainer string
	jobTemplate  *workload
	strategy     string
	strategyLine int

	minimum, maximum, idle         setting
	cooldown, downWindow, upWindow setting
	fallbackReplicas               setting
	fallbackBehavior               string
	hpaName                        string
	adoptsHPA                      bool
}

// reachesZero reports whether KEDA may remove the last pod.
func (s *scaler) reachesZero() bool {
	return s.minimum.value == 0 || s.idle.given() && s.idle.value == 0
}

// autoscaler is an HPA or a ScaledObject, whatever its triggers.
type autoscaler struct {
	object
	owner string
}

// workload is anything with a pod template.
type workload struct {
	object
	replicasLine int
	grace        setting
	containers   []container
}

type container struct {
	name string
	// variables says for each variable whether KEDA can resolve it.
	variables map[string]bool
	// imports means that envFrom may set others.
	imports bool
}

func (c *checker) readObject(file string, root value) {
	kind := root.get("kind").text()
	if root.is(yaml.SequenceNode) || strings.HasSuffix(kind, "List") {
		for _, item := range append(root.items(), root.get("items").items()...) {
			c.readObject(file, item)
		}
		return
	}
	if kind == "" {
		c.checkWorkloadsFile(file, root)
		return
	}
	if c.full() {
		return
	}
	if c.objects == maxObjects {
		c.add(Error, place{file: file, line: root.line()}, advice{
			"too-large", fmt.Sprintf("the input has over %d objects", maxObjects), "It was not checked.", "Check fewer files at once.",
		})
	}
	c.objects++
	o := object{
		reference: reference{kind, root.get("metadata", "name").text()},
		namespace: root.get("metadata", "namespace").text(),
	}
	name := strings.TrimPrefix(o.namespace+"/"+o.name, "/")
	o.place = place{file, root.line(), strings.TrimSpace(reference{kind, name}.String())}

	if key := root.repeatedKey(); key.present() {
		c.add(Error, o.at(key.line()), advice{
			"syntax", fmt.Sprintf("the key %.64q is written twice", key.text()),
			"Only the last one counts, so an object or a part of one is lost.", "Put a --- line between objects, or remove one of the keys.",
		})
	}
	c.checkKind(o)
	spec := root.get("spec")
	switch kind {
	case "ScaledObject", "HorizontalPodAutoscaler":
		found := &autoscaler{object: o}
		for _, owner := range root.get("metadata", "ownerReferences").items() {
			found.owner = owner.get("name").text()
		}
		c.autoscalers[targetOf(spec)] = append(c.autoscalers[targetOf(spec)], found)
		c.readScaler(o, root)
	case "ScaledJob":
		c.readScaler(o, root)
	default:
		if spec.get("template").present() || spec.get("replicas").present() {
			found := readWorkload(o, root)
			c.workloads[o.reference] = append(c.workloads[o.reference], found)
			c.neighbours[file] = append(c.neighbours[file], found)
		}
	}
}

func targetOf(spec value) reference {
	target := spec.get("scaleTargetRef")
	return reference{cmp.Or(target.get("kind").text(), "Deployment"), target.get("name").text()}
}

func (c *checker) readScaler(o object, root value) {
	spec := root.get("spec")
	s := &scaler{object: o, job: o.kind == "ScaledJob", target: targetOf(spec)}
	if o.kind != "HorizontalPodAutoscaler" {
		c.checkSpecFields(o, spec)
	}
	triggers := spec.get("triggers")
	if triggers.is(yaml.MappingNode) {
		c.add(Error, o.at(triggers.line()), advice{
			"bad-field", "triggers is not a list", refusedByAPI, `Start each trigger with "- ".`,
		})
	}
	for _, item := range triggers.items() {
		if t := c.readTrigger(o.place, item); t != nil {
			s.triggers = append(s.triggers, t)
		} else if kind := item.get("type").text(); kind != "cpu" && kind != "memory" {
			s.otherWaker = true
		}
	}
	if len(s.triggers) == 0 {
		return
	}
	c.scalers = append(c.scalers, s)

	// The presets are KEDA's and the HPA's defaults.
	read := func(preset int, path ...string) setting {
		written := spec.get(path...)
		if number, ok := written.count(); ok {
			return setting{number, written.line()}
		} else if written.present() {
			c.add(Error, o.at(written.line()), advice{
				"bad-field", path[len(path)-1] + " is not a whole number", refusedByAPI, "Write 0 or more, with no quotes and no unit.",
			})
		}
		return setting{value: preset}
	}
	s.minimum, s.maximum = read(0, "minReplicaCount"), read(100, "maxReplicaCount")
	if s.job {
		s.envContainer = spec.get("envSourceContainerName").text()
		s.jobTemplate = &workload{object: o, containers: readContainers(spec.get("jobTargetRef", "template", "spec"))}
		strategy := spec.get("scalingStrategy", "strategy")
		s.strategy, s.strategyLine = strategy.text(), strategy.line()
		return
	}
	const hpa = "horizontalPodAutoscalerConfig"
	s.envContainer = spec.get("scaleTargetRef", "envSourceContainerName").text()
	s.idle, s.cooldown = read(0, "idleReplicaCount"), read(300, "cooldownPeriod")
	s.downWindow = read(300, "advanced", hpa, "behavior", "scaleDown", "stabilizationWindowSeconds")
	s.upWindow = read(0, "advanced", hpa, "behavior", "scaleUp", "stabilizationWindowSeconds")
	s.fallbackReplicas, s.fallbackBehavior = read(0, "fallback", "replicas"), spec.get("fallback", "behavior").text()
	s.hpaName = cmp.Or(spec.get("advanced", hpa, "name").text(), "keda-hpa-"+o.name)
	s.adoptsHPA = root.get("metadata", "annotations", "scaledobject.keda.sh/transfer-hpa-ownership").text() == "true"
	if fallback := spec.get("fallback"); fallback.present() && (!fallback.get("replicas").present() || !fallback.get("failureThreshold").present()) {
		c.add(Error, o.at(fallback.line()), advice{
			"bad-field", "fallback lacks replicas or failureThreshold", refusedByAPI, safeFallback,
		})
	}
}

func readWorkload(o object, root value) *workload {
	pod := root.get("spec", "template", "spec")
	w := &workload{object: o, grace: setting{value: 30}, containers: readContainers(pod)}
	// An object that was read back from a cluster always has spec.replicas.
	if !root.get("metadata", "uid").present() {
		w.replicasLine = root.get("spec", "replicas").line()
	}
	grace := pod.get("terminationGracePeriodSeconds")
	if seconds, ok := grace.count(); ok {
		w.grace = setting{seconds, grace.line()}
	}
	return w
}

func readContainers(pod value) []container {
	var containers []container
	for _, item := range pod.get("containers").items() {
		found := container{item.get("name").text(), map[string]bool{}, len(item.get("envFrom").items()) > 0}
		for _, variable := range item.get("env").items() {
			from := variable.get("valueFrom")
			found.variables[variable.get("name").text()] = variable.get("value").text() != "" ||
				from.get("secretKeyRef").present() || from.get("configMapKeyRef").present()
		}
		containers = append(containers, found)
	}
	return containers
}
