package trigger

import (
	"slices"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// Needs lists what each of the trigger's sources needs of the manifests around it.
func (c *Config) Needs() []setup.Needs {
	needs := make([]setup.Needs, len(c.used))
	for i, used := range c.used {
		needs[i] = used.settings.Needs(c)
	}
	return needs
}

// Given reports whether the trigger has a value for the key.
func (c *Config) Given(name string) bool { return slices.Contains(c.given, name) }

// Destinations returns a copy of the destination for the host of each address.
func Destinations(destination setup.Destination, addresses []Address) []setup.Destination {
	all := make([]setup.Destination, len(addresses))
	for i, address := range addresses {
		destination.Host = address.Host
		all[i] = destination
	}
	return all
}
