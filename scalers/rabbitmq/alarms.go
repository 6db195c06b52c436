package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/poll"
)

// alarmAftermath gives every worker time for a few heartbeats once an alarm has cleared.
const alarmAftermath = 10 * time.Second

// resource is what a node of the broker has run short of. It is "" while no alarm is on.
type resource string

// alarms follows the broker's resource alarms for one trigger. An alarm on any node blocks every publisher,
// and so silences Celery's heartbeats while its tasks run on.
type alarms struct {
	check *poll.Poll[resource]
	every time.Duration
	// last is the latest alarm, which was still on at seenAt.
	last   resource
	seenAt time.Time
}

func (m *management) openAlarms(namespace string) *alarms {
	check := m.alarms.Open(namespace, struct{}{}, func() poll.Fetcher[resource] {
		return poll.Fetcher[resource]{Fetch: m.fetchAlarm, Timeout: m.key.access.Timeout}
	})
	return &alarms{check: check, every: m.statisticsEvery}
}

func (m *management) fetchAlarm(ctx context.Context, memory *fair.Account) (resource, error) {
	_, err := get[struct{}](ctx, m, memory, "health/checks/alarms")
	if status, _ := errors.AsType[connect.StatusError](err); status.Code == http.StatusServiceUnavailable {
		for _, short := range []resource{"memory", "disk"} {
			if status.Mentions(`"resource":"` + string(short)) {
				return short, nil
			}
		}
	}
	return "", err
}

// cause is "" unless an alarm is on or has just cleared. While the check fails, its last answer stands.
func (a *alarms) cause(ctx context.Context, now time.Time) string {
	a.check.Refresh(now, a.every)
	if short := a.check.Wait(ctx).Value; short != "" {
		a.last, a.seenAt = short, now
	}
	if now.Sub(a.seenAt) > alarmAftermath {
		return ""
	}
	return fmt.Sprintf("RabbitMQ's %[1]s alarm blocks Celery's heartbeats, so running tasks are unseen: "+
		"free the broker's %[1]s, or raise its limit", a.last)
}
