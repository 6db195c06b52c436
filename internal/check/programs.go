package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// minDrainSeconds is the shortest preStop sleep that is taken to be for running requests. A shorter one
// only gives the load balancer time to drop the pod.
const minDrainSeconds = 30

// process is a container that runs a program which some source knows.
type process struct {
	*setup.Program
	*container
	place place
}

// splitImage returns the last part of an image's name, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}

func (c *container) starts(program *setup.Program) bool {
	// A command counts at the start of a word or of a path's part, so that arq is not taken for rq.
	line := " " + strings.ReplaceAll(strings.Join(c.Words, " "), "/", " ") + " "
	image, _ := splitImage(c.Image)
	isInLine := func(part string) bool { return strings.Contains(line, " "+part) }
	inCommand := slices.ContainsFunc(program.Commands, isInLine) && isInLine(program.Subcommand)
	inImage := slices.ContainsFunc(program.Images, func(part string) bool { return strings.Contains(image, part) })
	return inCommand || (inImage && !c.hasCommand)
}

// mainContainers are those with a GPU, or else all.
func (w *workload) mainContainers() []*container {
	withGPU := slices.DeleteFunc(slices.Clone(w.containers), func(one *container) bool { return !one.hasGPU })
	if len(withGPU) > 0 {
		return withGPU
	}
	return w.containers
}

// findProcess returns the container that is seen to start the program, or nil.
func (w *workload) findProcess(program *setup.Program) *process {
	for _, one := range w.containers {
		if one.starts(program) {
			return &process{program, one, w.at(one.line)}
		}
	}
	return nil
}

// assumeProcess takes a trigger's word for what the main container runs. Its flags are known only if
// they are all that the manifest passes to the image.
func (w *workload) assumeProcess(program *setup.Program) *process {
	assumed := *w.mainContainers()[0]
	assumed.HiddenFlags = assumed.HiddenFlags || assumed.hasCommand || len(assumed.Words) == 0
	return &process{program, &assumed, w.at(assumed.line)}
}

// findProcesses returns the programs that the pods are seen to run, and those that the triggers say they do.
func (c *checker) findProcesses(s *scaler, target *workload) []*process {
	var processes []*process
	for _, program := range c.programs {
		if seen := target.findProcess(program); seen != nil {
			processes = append(processes, seen)
		}
	}
	for _, t := range s.triggers {
		for _, needs := range t.needs {
			program := needs.Program
			if program == nil || slices.ContainsFunc(processes, func(p *process) bool { return p.Program == program }) {
				continue
			}
			other := slices.IndexFunc(processes, func(p *process) bool { return p.ServesRequests })
			if program.ServesRequests && other >= 0 {
				c.add(Warning, t.place, advice{
					rule: "no-metrics",
					problem: fmt.Sprintf("the trigger reads %s, and the pods run %s",
						program.Title, processes[other].Title),
					consequence: "The signal stays unknown, so the workload is not scaled on it.",
					fix:         "Name the server that the pods run.",
				})
				continue
			}
			processes = append(processes, target.assumeProcess(program))
		}
	}
	return processes
}

// checkPrograms compares what the pods run with the triggers, and with how pods are started and stopped.
func (c *checker) checkPrograms(s *scaler, target *workload) {
	if len(target.containers) == 0 {
		return
	}
	processes := c.findProcesses(s, target)
	for _, p := range processes {
		c.checkAgainstTriggers(s, p)
		c.checkQueues(s, target, p.Program)
	}
	// Jobs are never scaled in, and take work whether or not they are ready.
	if s.job {
		return
	}
	for _, p := range processes {
		c.checkServiceLinks(target, p)
		c.checkProbes(p)
		c.checkDrain(s, target, p)
	}
	c.checkReadiness(s, target, processes)
	c.checkInit(s, target, processes)
}

func (c *checker) checkAgainstTriggers(s *scaler, p *process) {
	for _, t := range s.triggers {
		for _, needs := range t.needs {
			if needs.Program == p.Program && needs.CheckContainer != nil {
				c.addTraps(t, p.place, needs.CheckContainer(p.Container))
			}
			if needs.DeviceMemory && p.FillsGPU {
				c.add(Warning, t.key("gpuMemorySource"), advice{
					rule:        "server-setting",
					problem:     "GPU memory is read from the device, and " + p.Title + " takes its share at start-up",
					consequence: "The figure is the same whatever the load.",
					fix:         "Read the server's KV cache instead, or remove gpuMemorySource.",
				})
			}
		}
	}
}

func (c *checker) checkServiceLinks(target *workload, p *process) {
	prefix, found := strings.CutSuffix(p.PortVariable, "_PORT")
	if !found || !target.serviceLinks || p.Has(p.PortVariable) {
		return
	}
	name := strings.ToLower(strings.ReplaceAll(prefix, "_", "-"))
	linked := c.services.find(target.object, reference{kind: "Service", name: name})
	if linked == nil || linked.headless || linked.isAlias {
		return
	}
	severity := Warning
	if p.AlwaysReadsPort {
		severity = Error
	}
	c.add(severity, linked.place, advice{
		rule:        "service-link",
		problem:     fmt.Sprintf("its name sets %s to a URL in the pods of %s", p.PortVariable, target.place.object),
		consequence: p.Title + " reads that variable as a port number, and can crash as it starts.",
		fix:         "Set enableServiceLinks: false in the pod template, or rename the Service.",
	})
}

func (c *checker) checkProbes(p *process) {
	for _, one := range p.probes {
		isSlow := func(slow setup.SlowPath) bool { return slow.Path == one.path && !isFalse(p.Env[slow.Switch]) }
		if one.timeoutSeconds <= defaultProbeSeconds && slices.ContainsFunc(p.SlowPaths, isSlow) {
			c.add(Warning, p.place.at(one.line), advice{
				rule:        "short-probe",
				problem:     fmt.Sprintf("the %s waits 1 s, and %s's %s takes longer", one.field, p.Title, one.path),
				consequence: "The probe always fails, so the pod never turns ready, or is restarted.",
				fix:         "Set timeoutSeconds: 10.",
			})
		}
	}
}

func (c *checker) checkDrain(s *scaler, target *workload, p *process) {
	drain := p.Drain
	if drain == nil {
		return
	}
	if p.Has(drain.Flag) && p.predates(drain.Since) {
		c.add(Error, p.place, advice{
			rule: "no-drain",
			problem: fmt.Sprintf("%s has %s only from %s, and the image is older",
				p.Title, drain.Flag, drain.Since),
			consequence: "It refuses the flag, and exits.",
			fix:         "Use a newer image.",
		})
		return
	}
	afterSignal, known := int(drain.Default.Seconds()), !p.HiddenFlags
	if drain.Flag != "" {
		afterSignal, known = p.Number(afterSignal, drain.Flag)
	}
	if !known || p.preStopMayDrain {
		return
	}
	allowed := p.preStopSleep + afterSignal
	needed, key := s.longestJob()
	found := advice{
		rule:        "no-drain",
		consequence: "Scale-in may stop a busy pod, and its requests then fail.",
		fix:         drainFix(p.Program),
	}
	switch {
	case allowed > 0 && allowed < needed:
		found.problem = fmt.Sprintf("%s gets %d s to finish, and %s says that a request can take %d s",
			p.Title, allowed, key, needed)
	case allowed == 0, afterSignal == 0 && needed == 0 && allowed < minDrainSeconds:
		found.problem = p.Title + " aborts its requests on SIGTERM"
	case p.Has(drain.Flag) && allowed > target.grace.value:
		found.problem = fmt.Sprintf("%s may take %d s to stop, and terminationGracePeriodSeconds is %s",
			p.Title, allowed, seconds(target.grace))
		found.fix = fmt.Sprintf("Set terminationGracePeriodSeconds: %d.", allowed+shutdownMarginSeconds)
	default:
		return
	}
	c.add(Warning, p.place, found)
}

// predates goes by the tag only in the program's own image, since anyone may number theirs.
func (p *process) predates(release string) bool {
	image, tag := splitImage(p.Image)
	running, err := version.ParseGeneric(tag)
	if err != nil || release == "" || !slices.Contains(p.Images, image) {
		return false
	}
	return running.LessThan(version.MustParseGeneric(release))
}

func drainFix(program *setup.Program) string {
	drain := program.Drain
	if drain.Flag == "" {
		return "Add a preStop hook that waits until no request runs."
	}
	fix := "Pass " + drain.Flag + ", in seconds, above the longest request and below the grace period."
	if drain.Since != "" {
		fix += fmt.Sprintf(" It needs %s %s or later.", program.Title, drain.Since)
	}
	return fix
}

func (c *checker) checkReadiness(s *scaler, target *workload, processes []*process) {
	signalsReady := func(one *container) bool { return one.signalsReady }
	if target.gated || slices.ContainsFunc(target.mainContainers(), signalsReady) {
		return
	}
	learns := func(t *scalerTrigger) bool { return t.config != nil && t.config.Learned() }
	// A probe of another container may stand for the server's, as a proxy's does.
	serves := !slices.ContainsFunc(target.containers, signalsReady) &&
		slices.ContainsFunc(processes, func(p *process) bool { return p.ServesRequests && !p.HiddenFlags })
	var consequence string
	switch {
	case slices.ContainsFunc(s.triggers, learns):
		consequence = "Learned sizing takes the pod's start to end before the model has loaded, " +
			"so it asks for pods too late."
	case serves:
		consequence = "A pod gets requests, and counts as ready, while it still loads the model."
	default:
		return
	}
	c.add(Warning, target.at(target.mainContainers()[0].line), advice{
		rule:        "no-readiness",
		problem:     "the container has no readinessProbe",
		consequence: consequence,
		fix:         "Add one that passes once it can take work, such as a test for a file that it then writes.",
	})
}
