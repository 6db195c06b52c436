package check

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

var (
	// initPattern matches the programs that run as PID 1 in a worker's place, and pass signals on to it.
	initPattern = regexp.MustCompile(`^(tini(-\w+)*|dumb-init|docker-init|catatonit)$`)
	// interpreterPattern matches those that leave SIGTERM to a handler which the worker's code installs.
	interpreterPattern = regexp.MustCompile(`^(python[\d.]*|node)$`)
)

// reads reports whether any of the triggers says that the pods run the program.
func (s *scaler) reads(program *setup.Program) bool {
	return slices.ContainsFunc(s.triggers, func(t *scalerTrigger) bool {
		return slices.ContainsFunc(t.needs, func(needs setup.Needs) bool { return needs.Program == program })
	})
}

// isValid is false while a trigger has mistakes, and so may turn out to read anything.
func (s *scaler) isValid() bool {
	return !slices.ContainsFunc(s.triggers, func(t *scalerTrigger) bool { return t.config == nil })
}

// checkUnreadWorker reports whether the pods run a worker that the trigger would read with another layout.
func (c *checker) checkUnreadWorker(s *scaler, t *scalerTrigger, target *workload) bool {
	if target == nil || !s.isValid() {
		return false
	}
	for _, program := range c.programs {
		seen := target.findProcess(program)
		if seen == nil || s.reads(program) {
			continue
		}
		for _, needs := range t.needs {
			if needs.CheckUnread == nil {
				continue
			}
			if trap := needs.CheckUnread(program, seen.Container); trap != nil {
				c.addTraps(t, t.place, []setup.Trap{*trap})
				return true
			}
		}
	}
	return false
}

// consumedQueues returns those of all the containers that run the program, or nil unless each shows its own.
func (w *workload) consumedQueues(program *setup.Program) (all []string) {
	for _, one := range w.containers {
		if program.Queues == nil || !one.starts(program) {
			continue
		}
		queues := program.Queues(one.Container)
		if len(queues) == 0 {
			return nil
		}
		all = append(all, queues...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// watches reports whether any trigger seems to read the queue. One of KEDA's own may name it by its key.
func (s *scaler) watches(queue string) bool {
	for _, t := range s.triggers {
		if slices.ContainsFunc(t.needs, func(needs setup.Needs) bool { return slices.Contains(needs.Queues, queue) }) {
			return true
		}
	}
	return slices.ContainsFunc(s.otherQueues, func(name string) bool {
		return name == queue || strings.HasSuffix(name, ":"+queue)
	})
}

// checkQueues names no queue: a word that is taken for one may be the value of a flag that it does not know.
func (c *checker) checkQueues(s *scaler, target *workload, program *setup.Program) {
	consumed := target.consumedQueues(program)
	if len(consumed) == 0 || !s.isValid() {
		return
	}
	isConsumed := func(queue string) bool { return slices.Contains(consumed, queue) }
	unwatched := len(slices.DeleteFunc(slices.Clone(consumed), s.watches))
	for _, t := range s.triggers {
		for _, needs := range t.needs {
			found := advice{rule: "worker-setting", fix: "Name the same queues in both."}
			switch {
			case needs.Program != program:
				continue
			case !slices.ContainsFunc(needs.Queues, isConsumed):
				found.problem = needs.QueueKey + " names none of the queues in the worker's command"
				found.consequence = "The workload is scaled on jobs that it does not run."
			case unwatched > 0:
				found.problem = fmt.Sprintf("%s leaves out %d of the %d queues in the worker's command",
					needs.QueueKey, unwatched, len(consumed))
				found.consequence = "Jobs that wait there wake nothing, and buy no replicas."
			default:
				continue
			}
			c.add(Warning, t.key(needs.QueueKey), found)
			return
		}
	}
}

// checkInit is about PID 1, for which the kernel drops any signal that has no handler.
func (c *checker) checkInit(s *scaler, target *workload, processes []*process) {
	runsJobs := func(t *scalerTrigger) bool { return t.config != nil && t.config.RunsJobs() }
	serves := func(p *process) bool { return p.ServesRequests }
	if target.sharesProcesses || !slices.ContainsFunc(s.triggers, runsJobs) {
		return
	}
	worker, isStarted := target.mainContainers()[0], false
	known := slices.IndexFunc(processes, func(p *process) bool { return p.TakesJobs })
	if known >= 0 {
		worker = processes[known].container
		isStarted = worker.starts(processes[known].Program)
	} else if slices.ContainsFunc(processes, serves) {
		return
	}
	found := advice{
		rule:    "no-init",
		problem: "the worker runs as PID 1",
		consequence: "Scaled in while it still starts, it ignores SIGTERM, keeps its GPU, takes jobs, " +
			"and is killed in one.",
		fix: "Set shareProcessNamespace: true in the pod's spec, or put an init such as tini first in the command. " +
			"A script must start the worker with exec.",
	}
	switch {
	case worker.runs(initPattern):
	case worker.hasCommand && (isStarted || worker.runs(interpreterPattern)):
		c.add(Warning, target.at(worker.line), found)
	case known >= 0 || worker.runs(interpreterPattern):
		found.problem += ", unless its image's entrypoint or its script has an init"
		c.add(Note, target.at(worker.line), found)
	}
}

// runs reports whether a word of the command line is a path to such a program.
func (c *container) runs(program *regexp.Regexp) bool {
	return slices.ContainsFunc(c.Words, func(word string) bool { return program.MatchString(path.Base(word)) })
}
