package redis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

var celeryProgram = &setup.Program{Title: "Celery", Commands: []string{"celery "}}

func (s *settings) Needs(config *trigger.Config) setup.Needs {
	needs := setup.Needs{Destinations: trigger.Destinations(setup.Destination{Key: "redisURL"}, s.Addresses)}
	if s.Layout == layoutCelery {
		needs.Program = celeryProgram
		needs.CheckContainer = func(worker setup.Container) []setup.Trap {
			return slices.Concat(s.acknowledgementTraps(worker), s.celeryFlagTraps(worker, config))
		}
	}
	return needs
}

// celeryVariables reports which of Celery's settings a container's variables seem to hold. Celery reads
// neither from a variable itself, so the names are the application's, such as CELERY_TASK_ACKS_LATE.
func celeryVariables(worker setup.Container) (acksLate, visibilityTimeout bool) {
	for name, value := range worker.Env {
		on, _ := trigger.ParseBool(value)
		acksLate = acksLate || (on && strings.HasSuffix(strings.ToUpper(name), "ACKS_LATE"))
		visibilityTimeout = visibilityTimeout || strings.Contains(strings.ToUpper(name+value), "VISIBILITY_TIMEOUT")
	}
	return acksLate, visibilityTimeout
}

func (s *settings) acknowledgementTraps(worker setup.Container) []setup.Trap {
	const (
		unseen = "Unless the application sets task_acks_late, a running task is invisible and can lose its pod."
		rule   = "running-unseen"
	)
	acksLate, visibilityTimeout := celeryVariables(worker)
	nodeName, named := worker.Option("--hostname", "-n")
	switch {
	case acksLate && !visibilityTimeout && !worker.HiddenEnv:
		return []setup.Trap{{
			Rule: "worker-setting", Problem: "a variable turns on acks_late, and none sets visibility_timeout",
			Consequence: "By default a killed worker's task waits an hour, and a task that runs longer runs twice.",
			Fix:         "Set visibility_timeout in broker_transport_options, a little above the longest task.",
		}}
	case acksLate:
		return nil
	case worker.Has("--without-heartbeat"):
		return []setup.Trap{{
			Rule: rule, Problem: "Celery runs with --without-heartbeat", Consequence: unseen, Fix: "Remove that flag.",
		}}
	case named && !strings.ContainsAny(nodeName, "%$") && s.WorkerPrefix == "":
		return []setup.Trap{{
			Rule: rule, Problem: "the Celery worker's name leaves out its pod's", Consequence: unseen,
			Fix: "End the name with @%h, or set redisWorkerPrefix.",
		}}
	}
	return nil
}

func (s *settings) celeryFlagTraps(worker setup.Container, config *trigger.Config) []setup.Trap {
	var traps []setup.Trap
	multiplier, _ := worker.Number(1, "--prefetch-multiplier")
	if multiplier > 1 {
		traps = append(traps, setup.Trap{
			Rule: "worker-setting", Problem: "Celery's prefetch multiplier is " + strconv.Itoa(multiplier),
			Consequence: "The first worker holds tasks that new pods could run, and those sit idle.",
			Fix:         "Pass --prefetch-multiplier=1.",
		})
	}
	slots, _ := worker.Number(1, "--concurrency", "-c")
	if slots > 1 && config.Learned() && !config.ConcurrencyIsGiven {
		traps = append(traps, setup.Trap{
			Rule: "worker-setting", Key: "latencyTarget",
			Problem:     fmt.Sprintf("a worker runs %d tasks at once, and the trigger has no concurrency", slots),
			Consequence: "Learned sizing asks for a replica for each task.",
			Fix:         fmt.Sprintf(`Set concurrency: "%d".`, slots),
		})
	}
	queues, _ := worker.Option("--queues", "-Q")
	consumed := strings.Split(queues, ",")
	isConsumed := func(queue string) bool { return slices.Contains(consumed, queue) }
	if queues != "" && !strings.Contains(queues, "$") && !slices.ContainsFunc(s.Queues, isConsumed) {
		traps = append(traps, setup.Trap{
			Rule: "worker-setting", Key: "redisQueue",
			Problem:     "redisQueue names none of the queues in the worker's --queues",
			Consequence: "The workload is scaled on tasks that it does not run.",
			Fix:         "Name the same queues in both.",
		})
	}
	return traps
}
