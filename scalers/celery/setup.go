package celery

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// Program recognises a worker's container.
var Program = &setup.Program{
	Title: "Celery", Commands: []string{"celery "}, Subcommand: "worker", TakesJobs: true, Queues: consumedQueues,
	Concurrency: concurrency,
}

// concurrency is 0 without a flag, since Celery then starts a process for each of the node's cores.
func concurrency(worker setup.Container) int {
	if pool, _ := worker.Option("--pool", "-P"); pool == "solo" {
		return 1
	}
	slots, _ := worker.Number(0, "--concurrency", "-c")
	return slots
}

// consumedQueues is nil without --queues, since the application then chooses them.
func consumedQueues(worker setup.Container) []string {
	queues, _ := worker.Option("--queues", "-Q")
	excluded, _ := worker.Option("--exclude-queues", "-X")
	if queues == "" || strings.Contains(queues+excluded, "$") {
		return nil
	}
	return slices.DeleteFunc(strings.Split(queues, ","), func(queue string) bool {
		return queue == "" || slices.Contains(strings.Split(excluded, ","), queue)
	})
}

// BrokerURL is "" if the container does not show it.
func BrokerURL(worker setup.Container) string {
	url, _ := worker.Option("--broker", "-b", "CELERY_BROKER_URL")
	return url
}

// Trigger is what a trigger says of its workers.
type Trigger struct {
	Config *trigger.Config
	// KeyPrefix starts the names of the source's keys, as redis does in redisWorkerPrefix.
	KeyPrefix    string
	WorkerPrefix string
}

// Traps compares the trigger with a worker's container.
func (t Trigger) Traps(worker setup.Container) []setup.Trap {
	return slices.Concat(t.heartbeatTraps(worker), t.flagTraps(worker))
}

// AcksLate reports whether a variable seems to turn on task_acks_late. Celery reads none itself, so the
// name is the application's, such as CELERY_TASK_ACKS_LATE.
func AcksLate(worker setup.Container) bool {
	for name, value := range worker.Env {
		on, _ := trigger.ParseBool(value)
		if on && strings.HasSuffix(strings.ToUpper(name), "ACKS_LATE") {
			return true
		}
	}
	return false
}

func (t Trigger) heartbeatTraps(worker setup.Container) []setup.Trap {
	const (
		unseen = "Unless the application sets task_acks_late, a running task is invisible and can lose its pod."
		rule   = "running-unseen"
	)
	nodeName, named := worker.Option("--hostname", "-n")
	switch {
	case AcksLate(worker):
		return nil
	case worker.Has("--without-heartbeat"):
		return []setup.Trap{{
			Rule: rule, Problem: "Celery runs with --without-heartbeat", Consequence: unseen, Fix: "Remove that flag.",
		}}
	case named && !strings.ContainsAny(nodeName, "%$") && t.WorkerPrefix == "":
		return []setup.Trap{{
			Rule: rule, Problem: "the Celery worker's name leaves out its pod's", Consequence: unseen,
			Fix: "End the name with @%h, or set " + t.KeyPrefix + "WorkerPrefix.",
		}}
	}
	return nil
}

func (t Trigger) flagTraps(worker setup.Container) []setup.Trap {
	var traps []setup.Trap
	multiplier, _ := worker.Number(1, "--prefetch-multiplier")
	if multiplier > 1 {
		traps = append(traps, setup.Trap{
			Rule: "worker-setting", Problem: "Celery's prefetch multiplier is " + strconv.Itoa(multiplier),
			Consequence: "The first worker holds tasks that new pods could run, and those sit idle.",
			Fix:         "Pass --prefetch-multiplier=1.",
		})
	}
	slots := concurrency(worker)
	if slots > 1 && t.Config.Learned() && t.Config.GivenConcurrency == 0 {
		traps = append(traps, setup.Trap{
			Rule: "worker-setting", Key: "latencyTarget",
			Problem:     fmt.Sprintf("a worker runs %d tasks at once, and the trigger has no concurrency", slots),
			Consequence: "Learned sizing asks for a replica for each task.",
			Fix:         fmt.Sprintf(`Set concurrency: "%d".`, slots),
		})
	}
	return traps
}
