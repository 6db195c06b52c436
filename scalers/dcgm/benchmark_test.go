package dcgm

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// BenchmarkReadOf500Exporters is what one more workload costs, once the pages have been fetched.
func BenchmarkReadOf500Exporters(b *testing.B) {
	server := sourcetest.Serve(b, gpu(held("a", "worker-0"), 30))
	addresses := []netip.Addr{netip.MustParseAddr("127.1.0.0")}
	for len(addresses) < 500 {
		addresses = append(addresses, addresses[len(addresses)-1].Next())
	}
	guard := testkit.Network{
		Lookup: func(context.Context, string) ([]netip.Addr, error) { return addresses, nil },
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Address)
		},
	}.Guard(b)
	d := open(b, patient(source.Env{Network: guard, Interval: time.Second}), "exporters.test")
	d.Request.Fleet = sourcetest.Ready("worker-0")
	d.After(0)
	for b.Loop() {
		if memory := d.After(0).Memory; memory.State != signal.Known {
			b.Fatal(memory.Cause)
		}
	}
}
