package gateway

import (
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

func (s *settings) Needs(*trigger.Config) setup.Needs {
	replicas := setup.Destination{
		Key: "gatewayAddresses", EveryPod: true, OrdinaryServices: []string{"keda-add-ons-http-interceptor-admin"},
	}
	return setup.Needs{Destinations: trigger.Destinations(replicas, s.Addresses)}
}
