package rabbitmq

import (
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/scalers/celery"
)

const managementPort, managementTLSPort = 15672, 15671

func (s *settings) Needs(config *trigger.Config) setup.Needs {
	needs := setup.Needs{Traps: s.portTraps(), Queues: s.Queues, QueueKey: "rabbitmqQueue", CheckUnread: unreadCeleryTrap}
	for _, destination := range []setup.Destination{
		{Key: "rabbitmqURL", Host: s.Broker.Address.Host},
		{Key: "rabbitmqManagementURL", Host: s.Management.Address.Host},
	} {
		if destination.Host != "" {
			needs.Destinations = append(needs.Destinations, destination)
		}
	}
	if s.Layout == layoutCelery {
		keys := celery.Trigger{Config: config, KeyPrefix: "rabbitmq", WorkerPrefix: s.WorkerPrefix}
		needs.Program = celery.Program
		needs.CheckContainer = func(worker setup.Container) []setup.Trap {
			return append(keys.Traps(worker), s.virtualHostTraps(worker)...)
		}
	}
	return needs
}

func (s *settings) virtualHostTraps(worker setup.Container) []setup.Trap {
	theirs, err := parseBrokerURL(celery.BrokerURL(worker))
	isShown := err == nil && !strings.Contains(theirs.Path, "$") && s.Broker.Path != ""
	if !isShown || theirs.Path == s.Broker.Path {
		return nil
	}
	return []setup.Trap{{
		Rule: "wrong-queue", Key: "rabbitmqURL",
		Problem:     "the worker's broker URL has another virtual host than rabbitmqURL",
		Consequence: "inferscale does not see the worker's queues, so their tasks wake nothing.",
		Fix:         "End both URLs with the same path.",
	}}
}

// unreadCeleryTrap is for a Celery worker whose trigger has the plain layout.
func unreadCeleryTrap(program *setup.Program, worker setup.Container) *setup.Trap {
	if program != celery.Program || celery.AcksLate(worker) {
		return nil
	}
	return &setup.Trap{
		Rule: "running-unseen", Key: "rabbitmqQueue",
		Problem:     "the workload runs Celery, and rabbitmqLayout is not celery",
		Consequence: "By default Celery acknowledges a task as it starts, so it is invisible and can lose its pod.",
		Fix:         "Set rabbitmqLayout: celery.",
	}
}

func (s *settings) portTraps() (traps []setup.Trap) {
	if port := s.Broker.Address.Port; port == managementPort || port == managementTLSPort {
		traps = append(traps, setup.Trap{
			Rule: "wrong-host", Key: "rabbitmqURL", Problem: "rabbitmqURL has the management API's port",
			Consequence: "The queue cannot be read.", Fix: "Use port 5672, or 5671 for TLS.",
		})
	}
	if port := s.Management.Address.Port; port == plainPort || port == tlsPort {
		traps = append(traps, setup.Trap{
			Rule: "wrong-host", Key: "rabbitmqManagementURL", Problem: "rabbitmqManagementURL has AMQP's port",
			Consequence: "Running work cannot be read, so the workload never shrinks.",
			Fix:         "Use port 15672, or 15671 for TLS.",
		})
	}
	return traps
}
