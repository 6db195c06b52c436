package trigger

import (
	"errors"
	"regexp"
	"strings"
)

var routePattern = regexp.MustCompile(`^([a-z0-9-]{1,63}/)?[a-z0-9][a-z0-9.-]{0,252}$`)

// Gateway configures the gateway source.
type Gateway struct {
	Kind      GatewayKind
	Addresses []Address
	// Route is a name, or for the interceptor also namespace/name. A picker may leave it empty.
	Route string
	Token Secret
}

// GatewayKind names a gateway's software.
type GatewayKind string

// The values of gatewayKind.
const (
	GatewayKEDAHTTP       GatewayKind = "keda-http"
	GatewayEndpointPicker GatewayKind = "endpoint-picker"
)

func (g *Gateway) keys() []key {
	return []key{
		{
			name: "gatewayKind", presetDoc: "required", set: into(&g.Kind, oneOf(GatewayKEDAHTTP, GatewayEndpointPicker)),
			doc: "`keda-http` for the KEDA HTTP add-on's interceptor, or `endpoint-picker` for the Gateway API inference extension's.",
		},
		{
			name: "gatewayAddresses", presetDoc: "required", set: into(&g.Addresses, parseAddresses),
			doc: "Every replica of the gateway, as a `host:port` list. A name stands for all its addresses, " +
				"so use a headless Service. The port defaults to 9090.",
		},
		{
			name: "gatewayRoute", set: into(&g.Route, parseRoute),
			doc: "`keda-http` requires it: the InterceptorRoute or HTTPScaledObject, as `name` or `namespace/name`. " +
				"`endpoint-picker`: the InferencePool's name, if the picker's own is to be checked.",
		},
		{
			name: "gatewayTokenFromEnv", secret: true, set: into(&g.Token, parseBearerToken),
			doc: "The workload's variable that holds a bearer token for the endpoint picker's `/metrics`.",
		},
	}
}

func (g *Gateway) validate(p *parser) {
	p.require("gatewayKind", "set it to keda-http or endpoint-picker")
	p.require("gatewayAddresses", "set it to a headless Service of the gateway's pods, as host:port")
	switch g.Kind {
	case GatewayKEDAHTTP:
		p.require("gatewayRoute", "set it to the name of the InterceptorRoute or HTTPScaledObject")
		p.forbid("the interceptor takes no token: remove this key", "gatewayTokenFromEnv")
	case GatewayEndpointPicker:
		if strings.Contains(g.Route, "/") {
			p.fail("gatewayRoute", "the endpoint picker knows its pool by name alone: leave out the namespace")
		}
	}
}

func (g *Gateway) sight() Sight { return Sight{Running: true, Completions: true} }

func parseRoute(text string) (string, error) {
	route := strings.ToLower(text)
	if !routePattern.MatchString(route) {
		return "", errors.New("not the name of a Kubernetes object: write one such as llama, not a URL or a path")
	}
	return route, nil
}
