package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
)

const sourceName trigger.Source = "rabbitmq"

// defaultLogin is both the user and the password that AMQP clients send when a URL has none.
const defaultLogin = "guest"

var (
	brokerKeys = connect.KeyNames{
		Prefix: "rabbitmq", Address: "rabbitmqURL",
		TurnTLSOn: "start rabbitmqURL with amqps://", TurnTLSOff: "start rabbitmqURL with amqp://",
	}
	managementKeys = connect.KeyNames{ //nolint:gosec // Credentials is advice, and holds none.
		Prefix: "rabbitmq", Address: "rabbitmqManagementURL",
		TurnTLSOn: "start rabbitmqManagementURL with https://", TurnTLSOff: "start rabbitmqManagementURL with http://",
		Credentials: "give the user the tag management, or put one that has it in rabbitmqManagementURL",
	}
)

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: sourceName, Title: "RabbitMQ", Gives: trigger.GivesQueue,
		NewSettings: func() trigger.Settings { return new(settings) },
		Replaces:    []string{"rabbitmq"}, Translate: translate,
		Placeholders: func(map[string]string) map[string]string {
			return map[string]string{
				"rabbitmqURL": source.Nowhere, "rabbitmqManagementURL": source.Nowhere, "rabbitmqQueue": "simulated",
			}
		},
	}}
}

// settings holds the values of the source's keys.
type settings struct {
	Broker, Management location
	// HasManagement also holds in a manifest that leaves the URL to a variable.
	HasManagement bool
	// Vhost is empty unless it overrides the broker's path.
	Vhost string
	// Access has the keys that the two servers have in common.
	Access connect.Access

	Layout       layoutName
	Queues       []string
	WorkerPrefix string
}

// layoutName says what consumes the queues.
type layoutName string

// The values of rabbitmqLayout.
const (
	layoutPlain  layoutName = "plain"
	layoutCelery layoutName = "celery"
)

func (s *settings) Keys() []trigger.Key {
	return slices.Concat(s.connectionKeys(), s.Access.TLS.Keys(brokerKeys), s.layoutKeys())
}

func (s *settings) connectionKeys() []trigger.Key {
	broker := trigger.Key{
		Name: "rabbitmqURL", Common: true, InKEDA: []string{"host"}, Secret: true, DefaultDoc: "required",
		Locates: true, Parameters: []string{"host"}, Set: trigger.Into(&s.Broker, parseBrokerURL),
		Doc: "`amqp://user:password@host:port/vhost`, or `amqps://` for TLS.",
	}
	management := trigger.Key{
		Name: "rabbitmqManagementURL", Common: true, Secret: true, Locates: true,
		Set: trigger.Into(&s.Management, parseManagementURL),
		Doc: "The management API, such as `http://host:15672`, which shows unacknowledged work. " +
			"Without a scheme it uses TLS if `rabbitmqURL` does, and without a user, the same user.",
	}
	username := trigger.Key{
		Name: "rabbitmqUsername", Common: true, Parameters: []string{"username"},
		Set: trigger.Into(&s.Access.Username, trigger.ParseText),
		Doc: "The user. It overrides the one in `rabbitmqURL`.",
	}
	timeout := s.Access.TimeoutKey(managementKeys)
	timeout.Doc = "For the management API. " + timeout.Doc
	return []trigger.Key{
		broker, broker.FromEnv("hostFromEnv"),
		management, management.FromEnv(),
		{
			Name: "rabbitmqVhost", Common: true, InKEDA: []string{"vhostName"}, DefaultDoc: "the URL's",
			Locates: true, Parameters: []string{"vhostName"}, Set: trigger.Into(&s.Vhost, parseVhost),
			Doc: "The virtual host. It overrides the one in `rabbitmqURL`.",
		},
		{
			Name: "rabbitmqTLS", Common: true, DefaultDoc: "the URL's",
			Locates: true, Parameters: []string{"tls"}, Set: trigger.Into(&s.Access.TLS.On, trigger.ParseBool),
			Doc: "`true` turns TLS on for a `rabbitmqURL` that does not start with `amqps://`.",
		},
		username, username.FromEnv(),
		{
			Name: "rabbitmqPasswordFromEnv", Common: true, Secret: true, Verbatim: true,
			Parameters: []string{"password"}, Set: trigger.Into(&s.Access.Password, trigger.ParseText),
			Doc: "The workload's variable that holds the password. It overrides the one in `rabbitmqURL`.",
		},
		timeout,
	}
}

func (s *settings) layoutKeys() []trigger.Key {
	layouts := []layoutName{layoutPlain, layoutCelery}
	return []trigger.Key{
		{
			Name: "rabbitmqLayout", Default: "plain", Set: trigger.Into(&s.Layout, trigger.OneOf(layouts...)),
			Doc: trigger.Alternatives(layouts, "`") + ".",
		},
		{
			Name: "rabbitmqQueue", Common: true, InKEDA: []string{"queueName"}, Locates: true, DefaultDoc: "required",
			Set: trigger.Into(&s.Queues, parseQueues),
			Doc: "Queue names, separated by commas.",
		},
		{
			Name: "rabbitmqWorkerPrefix", DefaultDoc: "the workload's pods",
			Set: trigger.Into(&s.WorkerPrefix, trigger.ParseText),
			Doc: "For `celery`: the start of this workload's worker names or host names, whose heartbeats count.",
		},
	}
}

func parseQueues(text string) ([]string, error) {
	names, err := trigger.ParseNames(text)
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > maxNameBytes }) {
		return nil, errors.New("has a name of over 255 bytes, which no queue can have: separate names with commas")
	}
	return names, err
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("rabbitmqURL", "set it to amqp://host:5672, or set rabbitmqURLFromEnv "+
		"(KEDA drops that key if the workload's variable is unset or empty)")
	p.Require("rabbitmqQueue", "set it to the queue's name")
	s.HasManagement = p.Given("rabbitmqManagementURL", "rabbitmqManagementURL"+trigger.FromEnv)
	if !s.HasManagement {
		p.Forbid("has no effect without the management API: set rabbitmqManagementURL, or remove this key",
			"rabbitmqTimeout")
	}
	if s.Layout != layoutCelery && !p.Failed("rabbitmqLayout") {
		p.Forbid("has no effect on this layout: set rabbitmqLayout to celery, or remove this key",
			"rabbitmqWorkerPrefix")
	}
	s.Broker.Path = cmp.Or(s.Vhost, s.Broker.Path)
	if p.Unknown("rabbitmqVhost") {
		s.Broker.Path = "" // It is in a Secret, so no worker's can be said to differ.
	}
	if s.Access.TLS.On {
		s.Broker.Scheme = "amqps"
	}
	// A URL that is wrong, or that a manifest leaves to a variable, is no reason to reject the TLS keys.
	isUnread := s.Broker.Address.Host == "" || s.HasManagement && s.Management.Address.Host == ""
	s.Access.TLS.On = isUnread || s.brokerKey().access.TLS.On || s.managementKey().access.TLS.On
	s.Access.TLS.Validate(p, brokerKeys)
}

// brokerKey holds all that decides what a broker will answer.
type brokerKey struct {
	address trigger.Address
	vhost   string
	access  connect.Access
}

func (s *settings) brokerKey() brokerKey {
	access := connect.Access{
		Username: cmp.Or(s.Access.Username, s.Broker.Username, defaultLogin),
		Password: cmp.Or(s.Access.Password, s.Broker.Password, defaultLogin),
	}
	if s.Broker.Scheme == "amqps" {
		access.TLS = s.Access.TLS
		access.TLS.On = true
	}
	return brokerKey{address: s.Broker.Address, vhost: s.Broker.Path, access: access}
}

// managementKey holds all that decides what a management API will answer.
type managementKey struct {
	address       trigger.Address
	prefix, vhost string
	access        connect.Access
}

func (s *settings) managementKey() managementKey {
	access := s.brokerKey().access
	access.Timeout = s.Access.Timeout
	if s.Management.Username != "" {
		access.Username, access.Password = s.Management.Username, s.Management.Password
	}
	switch s.Management.Scheme {
	case "http":
		access.TLS = connect.TLS{}
	case "https":
		access.TLS = s.Access.TLS
		access.TLS.On = true
	}
	return managementKey{address: s.Management.Address, prefix: s.Management.Path, vhost: s.Broker.Path, access: access}
}

func (s *settings) Traits() trigger.Traits {
	seesWorkers := s.HasManagement || s.Layout == layoutCelery
	return trigger.Traits{
		SeesRunning: seesWorkers, SeesCompletions: seesWorkers, SeesPods: seesWorkers,
		ToSeeRunning: "Set rabbitmqManagementURL, or for Celery's workers set rabbitmqLayout to celery.",
	}
}

func (s *settings) Work() string {
	queues := slices.Sorted(slices.Values(s.Queues))
	return fmt.Sprintf("%q %q", []string{s.Broker.Address.String(), s.Broker.Path, string(s.Layout)}, queues)
}
