package check

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// maxCommandBytes bounds a command line, and what its variables add to it. Aliases could multiply either.
const maxCommandBytes = 64 << 10

var (
	// sleepPattern matches a hook that does nothing but sleep.
	sleepPattern = regexp.MustCompile(`^(?:\S*sh -c )?(?:\S*/)?sleep (\d{1,9})s?$`)
	// referencePattern matches $(NAME), which Kubernetes fills in as a shell does ${NAME}.
	referencePattern = regexp.MustCompile(`\$\((\w+)\)`)
)

func (c *checker) readWorkload(o object, m *manifest) {
	if !m.Spec.Present() {
		return
	}
	spec := yamldoc.Decode[workloadSpec](m.Spec)
	w := newWorkload(o, &spec)
	// An object that was read back from a cluster has a UID, and always has spec.replicas.
	if spec.Replicas.Present() && !m.Metadata.UID.Present() {
		w.replicasLine = spec.Replicas.Line()
	}
	c.workloads.add(o, w)
	if len(w.containers) > 0 {
		c.workloadsInOrder = append(c.workloadsInOrder, w)
	}
}

func newWorkload(o object, spec *workloadSpec) *workload {
	// A LeaderWorkerSet's leaders, which serve the requests, are made like its workers unless it says otherwise.
	template := spec.Template
	switch {
	case spec.Group.Leader.Present():
		template = spec.Group.Leader
	case spec.Group.Worker.Present():
		template = spec.Group.Worker
	}
	pod := template.Pod
	w := &workload{
		object:          o,
		hasTemplate:     len(spec.Template.Pod.Containers) > 0,
		labels:          template.Metadata.Labels.Texts(),
		grace:           setting{value: defaultGraceSeconds},
		serviceLinks:    !isFalse(pod.ServiceLinks.Text()),
		sharesProcesses: isTrue(pod.SharesProcesses.Text()) || isTrue(pod.HostPID.Text()),
		gated:           len(pod.ReadinessGates) > 0,
		hasSidecar:      len(pod.Containers)+len(pod.InitContainers) > 1,
	}
	if seconds, ok := pod.Grace.Count(); ok {
		w.grace = setting{value: seconds, line: pod.Grace.Line()}
	}
	for _, one := range pod.Containers {
		w.containers = append(w.containers, newContainer(&one))
	}
	return w
}

func isTrue(text string) bool {
	on, _ := trigger.ParseBool(text)
	return on
}

func isFalse(text string) bool {
	on, err := trigger.ParseBool(text)
	return err == nil && !on
}

func newContainer(spec *containerSpec) *container {
	found := &container{
		Container: setup.Container{
			Image: spec.Image.Text(), Env: map[string]string{}, HiddenEnv: len(spec.EnvFrom) > 0,
		},
		name: spec.Name.Text(), line: spec.Line(), hasCommand: len(spec.Command) > 0,
		variables:    map[string]variable{},
		signalsReady: spec.Readiness.Present() || spec.Startup.Present(),
	}
	for _, entry := range spec.Env {
		from := entry.From
		found.Env[entry.Name.Text()] = entry.Literal.Text()
		found.variables[entry.Name.Text()] = variable{
			resolves:  entry.Literal.Text() != "" || from.Secret.Present() || from.ConfigMap.Present(),
			secret:    from.Secret.Name.Text(),
			secretKey: from.Secret.DataKey.Text(),
		}
	}
	found.readCommand(joined(slices.Concat(spec.Command, spec.Args)))
	for resource := range spec.Resources.Limits.Fields() {
		found.hasGPU = found.hasGPU || kedaapi.IsGPU(resource)
	}
	for _, one := range []probeSpec{spec.Startup, spec.Readiness, spec.Liveness} {
		timeout, _ := one.Timeout.Count()
		if one.Present() {
			found.probes = append(found.probes, probe{
				field: one.Key(), line: one.KeyLine(), path: one.HTTP.Path.Text(),
				timeoutSeconds: max(timeout, defaultProbeSeconds),
			})
		}
	}
	found.readPreStop(spec.Lifecycle.PreStop)
	return found
}

// joined puts a variable in place of what passes the limit, so that the rest counts as hidden.
func joined(words []value) string {
	var line strings.Builder
	for _, word := range words {
		if line.Len()+len(word.Text()) > maxCommandBytes {
			return line.String() + "$REST"
		}
		line.WriteString(word.Text() + " ")
	}
	return line.String()
}

// readCommand splits the command line roughly as a shell would. It may be a script, so nothing is exact.
func (c *container) readCommand(line string) {
	room := maxCommandBytes
	line = os.Expand(referencePattern.ReplaceAllString(line, "$${$1}"), func(name string) string {
		text := c.Env[name]
		if text == "" || len(text) > room {
			return "$" + name
		}
		room -= len(text)
		return text
	})
	previous := ""
	for word := range strings.FieldsSeq(strings.NewReplacer(`"`, "", `'`, "", `\`, " ", ";", " ").Replace(line)) {
		isFlagValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=")
		mayBeFlags := strings.HasPrefix(word, "$") && !isFlagValue
		namesFile := word == "--config" || strings.HasPrefix(word, "--config=")
		c.HiddenFlags = c.HiddenFlags || mayBeFlags || namesFile
		c.Words = append(c.Words, word)
		previous = word
	}
}

func (c *container) readPreStop(hook hookSpec) {
	if seconds, ok := hook.Sleep.Seconds.Count(); ok {
		c.preStopSleep = seconds
		return
	}
	match := sleepPattern.FindStringSubmatch(strings.TrimSpace(joined(hook.Exec.Command)))
	if match != nil {
		c.preStopSleep, _ = strconv.Atoi(match[1])
		return
	}
	c.preStopMayDrain = hook.Present()
}
