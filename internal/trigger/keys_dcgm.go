package trigger

import (
	"errors"
	"regexp"
	"strings"
)

var podPrefixPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)

// DCGM configures the dcgm source.
type DCGM struct {
	Addresses []Address
	PodPrefix string
}

func (d *DCGM) keys() []key {
	return []key{
		{
			name: "dcgmAddresses", presetDoc: "required", set: into(&d.Addresses, parseAddresses),
			doc: "Every dcgm-exporter or GPU agent, as a `host:port` list. A name stands for all its addresses, " +
				"so use a headless Service. The port defaults to 9400.",
		},
		{
			name: "dcgmPodPrefix", set: into(&d.PodPrefix, parsePodPrefix),
			doc: "Without Kubernetes access: the start of the workload's pod names, in the trigger's namespace.",
		},
	}
}

func (d *DCGM) validate(p *parser) {
	p.require("dcgmAddresses", "set it to a headless Service of the exporters, such as dcgm-exporter.gpu-operator.svc:9400")
}

func (d *DCGM) sight() Sight { return Sight{} }

// parsePodPrefix also takes the prefix as a shell pattern, with a star at its end.
func parsePodPrefix(text string) (string, error) {
	prefix := strings.ToLower(strings.TrimSuffix(text, "*"))
	if !podPrefixPattern.MatchString(prefix) {
		return "", errors.New("not the start of a pod's name: write one such as worker-, with no namespace or pattern")
	}
	return prefix, nil
}
