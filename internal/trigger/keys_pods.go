package trigger

// Pods configures the pods source.
type Pods struct {
	Server    string
	Addresses []Address
	Port      uint16
	Path      string
	Model     string
	Token     Secret
}

func (s *Pods) keys() []key {
	return []key{
		{name: "podServer", presetDoc: "required", set: into(&s.Server, oneOf("vllm", "custom")), doc: "The model server."},
		{name: "podAddresses", set: into(&s.Addresses, parseAddresses), doc: "A `host:port` list; a name stands for all its addresses."},
		{name: "podPort", presetDoc: "the server's own", set: into(&s.Port, parsePort), doc: "The metrics port."},
		{name: "podPath", presetDoc: "the server's own", set: into(&s.Path, parseText), doc: "The metrics path."},
		{name: "podModel", set: into(&s.Model, parseText), doc: "Count only this model."},
		{name: "podTokenFromEnv", secret: true, set: into(&s.Token, parseText), doc: "The workload's variable that holds a bearer token."},
	}
}

func (s *Pods) validate(p *parser) {
	p.require("podServer", "set it to the model server, such as vllm")
}

func (s *Pods) sight() Sight { return Sight{Running: true, Completions: true, Pods: true} }
