package trigger

// DCGM configures the dcgm source.
type DCGM struct {
	Addresses []Address
	PodPrefix string
}

func (d *DCGM) keys() []key {
	return []key{
		{name: "dcgmAddresses", presetDoc: "required", set: into(&d.Addresses, parseAddresses), doc: "A `host:port` list; a name stands for all its addresses."},
		{name: "dcgmPodPrefix", set: into(&d.PodPrefix, parseText), doc: "Without Kubernetes access: the start of the workload's pod names."},
	}
}

func (d *DCGM) validate(p *parser) {
	p.require("dcgmAddresses", "set it to the exporters' headless Service")
}

func (d *DCGM) sight() Sight { return Sight{} }
