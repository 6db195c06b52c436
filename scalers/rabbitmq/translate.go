package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/scalers/celery"
)

const kedaDefaultTarget = "20"

func translate(t *setup.Translation) error {
	if mode := t.Take("mode"); mode != "" && mode != "QueueLength" {
		return fmt.Errorf("its mode is not QueueLength, and %w", setup.ErrNotWork)
	}
	t.Keys["queueTarget"] = kedaDefaultTarget
	t.Move("value", "queueTarget")
	t.Move("queueLength", "queueTarget")
	t.Move("activationValue", "activationQueueDepth")

	url := cmp.Or(t.Given["host"], t.Variables[t.Given["hostFromEnv"]])
	protocol := t.Take("protocol")
	switch {
	case protocol == "http" || strings.HasPrefix(url, "http"):
		return errors.New("its host is the management API, and inferscale needs an AMQP address too")
	case protocol != "amqp" && !strings.HasPrefix(url, "amqp"):
		return errors.New("the manifest does not show that its host is an AMQP address (protocol: amqp would)")
	}

	t.DropIfOff("useRegex", "excludeUnacknowledged", "unsafeSsl")
	t.Take("operation", "pageSize", "timeout") // They are for the management API.
	t.Move("usernameFromEnv", "rabbitmqUsernameFromEnv")
	t.Move("passwordFromEnv", "rabbitmqPasswordFromEnv")
	// A client certificate is not among these, since KEDA may log in with it, and inferscale never does.
	t.UsedParameters = []string{"host", "vhostName", "username", "password"}
	// KEDA's tls only configures an amqps:// connection, and its ca counts only with that.
	if slices.Contains(t.Parameters, "tls") && !strings.HasPrefix(url, "amqp://") {
		t.UsedParameters = append(t.UsedParameters, "tls", "ca")
	}
	isConsumed := t.Worker.Queues == nil || slices.Contains(t.Worker.Queues, t.Given["queueName"])
	if t.Worker.Program == celery.Program && isConsumed {
		t.Keys["rabbitmqLayout"] = string(layoutCelery)
	}
	return t.RefuseComma("queueName")
}
