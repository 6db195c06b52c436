package dcgm

import (
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

func (s *settings) Needs(*trigger.Config) setup.Needs {
	exporters := setup.Destination{
		Key: "dcgmAddresses", EveryPod: true, OrdinaryServices: []string{"nvidia-dcgm-exporter"},
	}
	return setup.Needs{Destinations: trigger.Destinations(exporters, s.Addresses), DeviceMemory: true}
}
