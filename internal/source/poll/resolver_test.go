package poll

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/trigger"
)

// zone is a stand-in for DNS and the network, in which every connection is refused.
type zone struct {
	names   map[string]string
	down    bool
	dialled []string
}

func (z *zone) guard(t *testing.T, allow ...string) *netguard.Guard {
	t.Helper()
	guard := testkit.Network{
		Allow: append([]string{}, allow...),
		Lookup: func(_ context.Context, host string) (found []netip.Addr, err error) {
			if z.down || z.names[host] == "" {
				return nil, &net.DNSError{IsNotFound: !z.down}
			}
			for text := range strings.FieldsSeq(z.names[host]) {
				found = append(found, netip.MustParseAddr(text))
			}
			return found, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			z.dialled = append(z.dialled, address)
			return nil, syscall.ECONNREFUSED
		},
	}.Guard(t)
	return guard
}

func resolver(t *testing.T, guard *netguard.Guard, addresses []trigger.Address) *Resolver {
	// These tests run on the real clock, and each must see its own lookup however busy the machine is.
	patient := testOptions
	patient.Timeout, patient.MaxWait = time.Minute, time.Minute
	r := NewPoller(source.Env{Network: guard}, patient).NewResolver("a", addresses, 80)
	t.Cleanup(r.Close)
	return r
}

func get(t *testing.T, guard *netguard.Guard, server ID) error {
	client := connect.NewConnector(guard, connect.KeyNames{}, connect.Access{}).ToEndpoint(server.Endpoint)
	_, err := client.Get(t.Context(), "/", "")
	return err
}

func show(r Resolution) string {
	var endpoints []connect.Endpoint
	for _, server := range r.Servers {
		endpoints = append(endpoints, server.Endpoint)
	}
	return fmt.Sprintf("{%v %v %v}", endpoints, r.Missing, r.Err)
}

func TestEachServerIsListedOnce(t *testing.T) {
	z := zone{names: map[string]string{"localhost": "127.0.0.1 ::1", "pods": "127.0.0.3 127.0.0.2 127.0.0.3", "six": "::1"}}
	addresses := []trigger.Address{{Host: "pods"}, {Host: "localhost"}, {Host: "127.0.0.1", Port: 80}, {Host: "pods", Port: 81}, {Host: "six", Port: 82}, {Host: "typo"}}
	got := resolver(t, z.guard(t), addresses).Resolve(t.Context(), time.Now())
	const want = "{[127.0.0.1:80 127.0.0.2:80 127.0.0.2:81 127.0.0.3:80 127.0.0.3:81 [::1]:82] [typo] <nil>}"
	if show(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}

	err := get(t, z.guard(t), got.Servers[0])
	if want := []string{"127.0.0.1:80", "[::1]:80"}; err == nil || !slices.Equal(z.dialled, want) {
		t.Errorf("got %v after dialling %v, want to try %v", err, z.dialled, want)
	}
}

func TestResolutionIsCachedAndOutlivesDNS(t *testing.T) {
	z := zone{names: map[string]string{"pods": "127.0.0.1"}}
	r, now := resolver(t, z.guard(t), []trigger.Address{{Host: "pods"}}), time.Now()
	check := func(wait time.Duration, want string) {
		t.Helper()
		now = now.Add(wait)
		if got := show(r.Resolve(t.Context(), now)); !strings.HasPrefix(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	check(0, "{[127.0.0.1:80] [] <nil>")
	z.names["pods"] = "127.0.0.2"
	check(time.Second, "{[127.0.0.1:80] [] <nil>")
	check(lookupInterval, "{[127.0.0.2:80] [] <nil>")
	z.down = true
	check(lookupInterval, "{[127.0.0.2:80] [] the DNS lookup of pods failed")
	z.down, z.names = false, nil
	check(0, "{[] [pods] <nil>")
}

func TestResolutionIsCapped(t *testing.T) {
	var many strings.Builder
	for i := range trigger.MaxAddresses + 1 {
		fmt.Fprintf(&many, "127.0.%d.%d ", i/256, i%256)
	}
	z := zone{names: map[string]string{"pods": many.String()}}
	got := resolver(t, z.guard(t), []trigger.Address{{Host: "pods"}}).Resolve(t.Context(), time.Now())
	if len(got.Servers) != trigger.MaxAddresses || got.Err == nil {
		t.Errorf("got %d endpoints and %v", len(got.Servers), got.Err)
	}
}

func TestAllowedNameCoversItsAddresses(t *testing.T) {
	z := zone{names: map[string]string{"a.models": "127.0.0.1", "other": "127.0.0.2"}}
	guard := z.guard(t, "*.models")
	endpoints := resolver(t, guard, []trigger.Address{{Host: "a.models"}, {Host: "other"}}).Resolve(t.Context(), time.Now()).Servers
	for i, want := range []string{"connection refused", "--allow-hosts"} {
		if err := get(t, guard, endpoints[i]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", endpoints[i].Endpoint.Host, err, want)
		}
	}
	if !slices.Equal(z.dialled, []string{"127.0.0.1:80"}) {
		t.Errorf("dialled %v", z.dialled)
	}
}
