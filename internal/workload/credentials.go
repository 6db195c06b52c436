package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Authentication is a trigger's view of its authenticationRef.
type Authentication interface {
	// Supply reads from caches. Only the first call may wait for them.
	Supply(ctx context.Context) trigger.Supply
	// Doubt is the hint that the trigger fails, perhaps since its credentials have changed.
	Doubt()
	Close()
}

// credentials is what a loop knows of its trigger's authenticationRef. A rotation changes the loop's
// configuration and not the trigger, so that its streams, its history and what it has learned all stay.
type credentials struct {
	Authentication
	// supply is the latest, and values are those that were last parsed.
	supply trigger.Supply
	values map[string]trigger.Secret
	// settled is set once Kubernetes has answered.
	settled bool
	// rejection says why the values were not taken.
	rejection string
	// invalid is set while there is no configuration to read a source with.
	invalid error
}

func (l *loop) closeCredentials() {
	if l.credentials != nil {
		_ = l.journal.contain("Kubernetes access", l.credentials.Close) // It has been logged.
		l.credentials = nil
	}
}

// readWithCredentials is readSources for any trigger. The error is set if its metadata alone is at fault.
func (l *loop) readWithCredentials(ctx context.Context, request *source.Request) (samples, error) {
	t := l.trigger
	if t.called == nil {
		return l.readSources(ctx, request), nil
	}
	if l.credentials == nil {
		ref := Ref{Namespace: t.Namespace, Name: t.Name, Metadata: t.called}
		l.credentials = &credentials{Authentication: l.registry.options.Authenticate(ref)}
	}
	c := l.credentials
	l.followSupply(ctx)
	switch {
	case c.supply.Refuses || c.rejection != "":
		l.closeSources()
		c.Doubt()
		return l.failSources(c.problem()), nil
	case !c.settled:
		return l.failSources(waitingForKubernetes), nil
	case c.invalid != nil && c.problem() == "":
		return l.failSources(c.invalid.Error()), c.invalid
	case c.invalid != nil:
		c.Doubt()
		cause := c.problem() + "; without those values, " + c.invalid.Error()
		return l.failSources(cause), nil //nolint:nilerr // The Secret is at fault, not the metadata.
	}
	found := l.readSources(ctx, request)
	if found.failed(l.config) && !request.Fleet.Pending {
		c.Doubt()
		found.addToCauses(c.problem())
	}
	return found, nil
}

// problem says what may be wrong with the credentials of a trigger that fails.
func (c *credentials) problem() string {
	if c.rejection != "" && c.supply.Problem != "" {
		return c.rejection + "; " + c.supply.Problem
	}
	return c.rejection + c.supply.Problem
}

func (l *loop) followSupply(ctx context.Context) {
	c := l.credentials
	if !c.settled {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stepTimeout)
		defer cancel()
	}
	c.supply = c.Supply(ctx)
	if c.supply.Pending || c.supply.Refuses || c.settled && maps.Equal(c.supply.Values, c.values) {
		return
	}
	c.settled, c.values = true, c.supply.Values
	var config *trigger.Config
	config, c.rejection, c.invalid = l.configWith(c.values)
	if config != l.config {
		l.closeSources()
	}
	if config != nil && config != l.config {
		l.adopt(config)
	}
}

// configWith takes all of the values, or gives no configuration. Without one of them, another queue could be
// read, or a password go where it was not meant to.
func (l *loop) configWith(values map[string]trigger.Secret) (config *trigger.Config, rejection string, invalid error) {
	t := l.trigger
	if len(values) > 0 {
		config, err := l.registry.options.Schema.Parse(t.called, trigger.Supplied(values))
		if err == nil {
			return config, "", nil
		}
		return nil, describeRejection(err, values), nil
	}
	if t.incomplete != nil {
		return nil, "", t.incomplete
	}
	return t.Config, "", nil
}

func describeRejection(err error, values map[string]trigger.Secret) string {
	mistakes, _ := errors.AsType[trigger.Mistakes](err)
	lines := make([]string, len(mistakes))
	for i, mistake := range mistakes {
		name := mistake.Key
		if _, isSupplied := values[name]; isSupplied {
			name = "its " + strings.TrimSuffix(name, trigger.FromEnv)
		}
		lines[i] = fmt.Sprintf("%s: %s", name, mistake.Text)
	}
	return "the TriggerAuthentication's values are not valid: " + strings.Join(lines, "; ")
}

// adopt keeps what was learned, unless the new values lead to other work, as another address does.
func (l *loop) adopt(config *trigger.Config) {
	t, before := l.trigger, l.config
	l.config = config
	if config.Work() != before.Work() {
		t.startOver(config)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.decider.Edit(&before.Scaling, &config.Scaling)
	t.current = config
}
