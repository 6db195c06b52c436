package redis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/scalers/celery"
)

const wrongQueue = "wrong-queue"

func (s *settings) Needs(config *trigger.Config) setup.Needs {
	needs := setup.Needs{
		Destinations: trigger.Destinations(setup.Destination{Key: "redisURL"}, s.Addresses),
		Traps:        s.keyTraps(), Queues: s.Queues, QueueKey: "redisQueue", CheckUnread: s.unreadTrap,
		Program: libraryNamed(s.Layout).program,
	}
	switch s.Layout {
	case layoutCelery:
		keys := celery.Trigger{Config: config, KeyPrefix: "redis", WorkerPrefix: s.WorkerPrefix}
		needs.CheckContainer = func(worker setup.Container) []setup.Trap {
			database := s.databaseTraps(config, celery.BrokerURL(worker))
			return slices.Concat(visibilityTimeoutTraps(worker), keys.Traps(worker), database)
		}
	case layoutRQ:
		needs.CheckContainer = func(worker setup.Container) []setup.Trap {
			url, _ := worker.Option("--url", "-u", "RQ_REDIS_URL")
			return s.databaseTraps(config, url)
		}
	default:
	}
	return needs
}

// keyTraps finds a framework's key where its layout wants a queue's name. A queue may be named like a key, so
// serve accepts it.
func (s *settings) keyTraps() []setup.Trap {
	names := s.namesInKeys(s.Layout)
	if names == "" {
		return nil
	}
	return []setup.Trap{{
		Rule: wrongQueue, Key: "redisQueue", Problem: "redisQueue has a key, and this layout takes a queue's name",
		Consequence: "No such queue is found, so it reads as empty and its jobs wake nothing.",
		Fix:         "Set " + names + ".",
	}}
}

func (s *settings) unreadTrap(program *setup.Program, _ setup.Container) *setup.Trap {
	all := libraries()
	place := slices.IndexFunc(all, func(l *library) bool { return l.program == program })
	if place < 0 {
		return nil
	}
	layout := all[place].name
	return &setup.Trap{
		Rule: "running-unseen", Key: "redisQueue",
		Problem:     fmt.Sprintf("the workload runs %s, and redisLayout is not %s", program.Title, layout),
		Consequence: "Its running jobs are invisible and can lose their pods, and waiting ones may be missed.",
		Fix:         s.toReadAs(layout),
	}
}

// databaseTraps compares no hosts, since the worker and inferscale may know one server by different names.
func (s *settings) databaseTraps(config *trigger.Config, workersURL string) []setup.Trap {
	theirs, err := parseURL(workersURL)
	isOursShown := len(s.Addresses) > 0 || config.Given("redisDatabase")
	if err != nil || !isOursShown || theirs.database == s.Database {
		return nil
	}
	return []setup.Trap{{
		Rule: wrongQueue, Key: "redisURL",
		Problem:     fmt.Sprintf("the worker uses database %d, and the trigger reads %d", theirs.database, s.Database),
		Consequence: "The worker's queues read as empty, so their jobs wake nothing.",
		Fix:         fmt.Sprintf(`Set redisDatabase: "%d".`, theirs.database),
	}}
}

func visibilityTimeoutTraps(worker setup.Container) []setup.Trap {
	if !celery.AcksLate(worker) || worker.HiddenEnv {
		return nil
	}
	for name, value := range worker.Env {
		if strings.Contains(strings.ToUpper(name+value), "VISIBILITY_TIMEOUT") {
			return nil
		}
	}
	return []setup.Trap{{
		Rule: "worker-setting", Problem: "a variable turns on acks_late, and none sets visibility_timeout",
		Consequence: "By default a killed worker's task waits an hour, and a task that runs longer runs twice.",
		Fix:         "Set visibility_timeout in broker_transport_options, a little above the longest task.",
	}}
}
