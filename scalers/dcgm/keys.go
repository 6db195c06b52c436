package dcgm

import (
	"errors"
	"regexp"
	"strings"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

const name trigger.Source = "dcgm"

var podPrefixPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: name, Title: "DCGM", Gives: trigger.GivesMemory,
		NewSettings:  func() trigger.Settings { return new(settings) },
		Placeholders: placeholders,
	}}
}

func placeholders(map[string]string) map[string]string {
	return map[string]string{"dcgmAddresses": source.Nowhere}
}

// settings holds the values of the source's keys.
type settings struct {
	Addresses []trigger.Address
	PodPrefix string
	Access    connect.Access
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }

func keyNames() connect.KeyNames {
	return connect.SwitchedTLS("dcgm", "dcgmAddresses",
		"no token or password is sent to an exporter: have it accept dcgmClientCert instead")
}

func (s *settings) Keys() []trigger.Key {
	keys := []trigger.Key{
		{
			Name: "dcgmAddresses", DefaultDoc: "required",
			Set: trigger.Into(&s.Addresses, trigger.ParseAddresses),
			Doc: "Every dcgm-exporter or GPU agent, as a `host:port` list. A name stands for all its addresses, " +
				"so use a headless Service. The port defaults to 9400.",
		},
		{
			Name: "dcgmPodPrefix",
			Set:  trigger.Into(&s.PodPrefix, parsePodPrefix),
			Doc:  "Without Kubernetes access: the start of the workload's pod names, in the trigger's namespace.",
		},
		s.Access.TimeoutKey(keyNames()),
		s.Access.TLS.SwitchKey(keyNames()),
	}
	return append(keys, s.Access.TLS.Keys(keyNames())...)
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("dcgmAddresses",
		"set it to a headless Service of the exporters, such as dcgm-exporter.gpu-operator.svc:9400")
	s.Access.TLS.Validate(p, keyNames())
}

func (s *settings) Traits() trigger.Traits { return trigger.Traits{} }

// Work is empty, since the source reads no queue.
func (s *settings) Work() string { return "" }

// parsePodPrefix also takes the prefix as a shell pattern, with a star at its end.
func parsePodPrefix(text string) (string, error) {
	prefix := strings.ToLower(strings.TrimSuffix(text, "*"))
	if !podPrefixPattern.MatchString(prefix) {
		return "", errors.New("not the start of a pod's name: write one such as worker-, with no namespace or pattern")
	}
	return prefix, nil
}

func (s *settings) Needs(*trigger.Config) setup.Needs {
	exporters := setup.Destination{
		Key: "dcgmAddresses", EveryPod: true, OrdinaryServices: []string{"nvidia-dcgm-exporter"},
	}
	return setup.Needs{Destinations: trigger.Destinations(exporters, s.Addresses), DeviceMemory: true}
}
