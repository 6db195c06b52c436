package gateway

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

const name trigger.Source = "gateway"

var routePattern = regexp.MustCompile(`^([a-z0-9-]{1,63}/)?[a-z0-9][a-z0-9.-]{0,252}$`)

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: name, Title: "Gateways", Gives: trigger.GivesQueue,
		NewSettings:  func() trigger.Settings { return new(settings) },
		Placeholders: placeholders,
	}}
}

func placeholders(map[string]string) map[string]string {
	return map[string]string{
		"gatewayKind": string(kedaHTTP), "gatewayAddresses": source.Nowhere, "gatewayRoute": "simulated/simulated",
	}
}

// settings holds the values of the source's keys.
type settings struct {
	Kind      software
	Addresses []trigger.Address
	// Route is a name, or for the interceptor also namespace/name. A picker may leave it empty.
	Route  string
	Access connect.Access
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }

// software names a gateway's software.
type software string

// The values of gatewayKind.
const (
	kedaHTTP       software = "keda-http"
	endpointPicker software = "endpoint-picker"
)

func (s *settings) keyNames() connect.KeyNames {
	whenRefused := "set gatewayTokenFromEnv to a token that may get the non-resource URL /metrics"
	if s.Kind == kedaHTTP {
		whenRefused = "check that gatewayAddresses names the interceptor's admin port, which needs no credentials"
	}
	return connect.SwitchedTLS("gateway", "gatewayAddresses", whenRefused)
}

func (s *settings) Keys() []trigger.Key {
	keys := []trigger.Key{
		{
			Name: "gatewayKind", DefaultDoc: "required",
			Set: trigger.Into(&s.Kind, trigger.OneOf(kedaHTTP, endpointPicker)),
			Doc: "`keda-http` for the KEDA HTTP add-on's interceptor, " +
				"or `endpoint-picker` for the Gateway API inference extension's.",
		},
		{
			Name: "gatewayAddresses", DefaultDoc: "required",
			Set: trigger.Into(&s.Addresses, trigger.ParseAddresses),
			Doc: "Every replica of the gateway, as a `host:port` list. A name stands for all its addresses, " +
				"so use a headless Service. The port defaults to 9090.",
		},
		{
			Name: "gatewayRoute",
			Set:  trigger.Into(&s.Route, parseRoute),
			Doc: "`keda-http` requires it: the InterceptorRoute or HTTPScaledObject, as `name` or `namespace/name`. " +
				"`endpoint-picker`: the InferencePool's name, if the picker's own is to be checked.",
		},
		{
			Name: "gatewayTokenFromEnv", Secret: true, Parameters: []string{"bearerToken", "token"},
			Set: trigger.Into(&s.Access.Token, trigger.ParseBearerToken),
			Doc: "The workload's variable that holds a bearer token for the endpoint picker's `/metrics`.",
		},
		s.Access.TimeoutKey(s.keyNames()),
		s.Access.TLS.SwitchKey(s.keyNames()),
	}
	return append(keys, s.Access.TLS.Keys(s.keyNames())...)
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("gatewayKind", "set it to keda-http or endpoint-picker")
	p.Require("gatewayAddresses", "set it to a headless Service of the gateway's pods, as host:port")
	switch s.Kind {
	case kedaHTTP:
		p.Require("gatewayRoute", "set it to the name of the InterceptorRoute or HTTPScaledObject")
		p.Forbid("the interceptor takes no token: remove this key", "gatewayTokenFromEnv")
	case endpointPicker:
		if strings.Contains(s.Route, "/") {
			p.Fail("gatewayRoute", "the endpoint picker knows its pool by name alone: leave out the namespace")
		}
	}
	s.Access.TLS.Validate(p, s.keyNames())
}

func (s *settings) Traits() trigger.Traits {
	return trigger.Traits{SeesRunning: true, SeesCompletions: true, HoldsRequests: true}
}

func (s *settings) Work() string { return fmt.Sprint(s.Kind, s.Addresses, s.Route) }

func parseRoute(text string) (string, error) {
	route := strings.ToLower(text)
	if !routePattern.MatchString(route) {
		return "", errors.New("not the name of a Kubernetes object: write one such as llama, not a URL or a path")
	}
	return route, nil
}

func (s *settings) Needs(*trigger.Config) setup.Needs {
	replicas := setup.Destination{
		Key: "gatewayAddresses", EveryPod: true, OrdinaryServices: []string{"keda-add-ons-http-interceptor-admin"},
	}
	return setup.Needs{Destinations: trigger.Destinations(replicas, s.Addresses)}
}
