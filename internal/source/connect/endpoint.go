package connect

import (
	"net/netip"

	"github.com/inferscale/inferscale/internal/trigger"
)

// Endpoint is one server. It can be a map key.
type Endpoint struct {
	// Host is the name or address that the trigger gave, which --allow-hosts and the server's
	// certificate may name. It is empty for an address that came from elsewhere.
	Host    string
	Address netip.AddrPort
	// DialHost means that Host stands for this server alone under several addresses, as localhost does
	// in IPv4 and IPv6. It may listen on any of them.
	DialHost bool
}

func (e Endpoint) String() string { return e.Address.String() }

func (e Endpoint) hostPort() string {
	if e.Host == "" {
		return e.Address.String()
	}
	return trigger.Address{Host: e.Host, Port: e.Address.Port()}.String()
}
