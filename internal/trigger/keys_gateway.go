package trigger

// Gateway configures the gateway source.
type Gateway struct {
	Kind      string
	Addresses []Address
	Route     string
}

func (g *Gateway) keys() []key {
	return []key{
		{name: "gatewayKind", presetDoc: "required", set: into(&g.Kind, oneOf("keda-http", "endpoint-picker")), doc: "`keda-http` or `endpoint-picker`."},
		{name: "gatewayAddresses", presetDoc: "required", set: into(&g.Addresses, parseAddresses), doc: "A `host:port` list; a name stands for all its addresses."},
		{name: "gatewayRoute", set: into(&g.Route, parseText), doc: "The route or pool."},
	}
}

func (g *Gateway) validate(p *parser) {
	p.require("gatewayKind", "set it to keda-http or endpoint-picker")
	p.require("gatewayAddresses", "set it to the gateway's host:port")
}

func (g *Gateway) sight() Sight { return Sight{Running: true, Completions: true} }
