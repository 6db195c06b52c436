package scrape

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

	"github.com/inferscale/inferscale/internal/netguard"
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
	guard, err := netguard.New(netguard.Options{
		Allow: allow,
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
	})
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func TestEachServerIsListedOnce(t *testing.T) {
	z := zone{names: map[string]string{"localhost": "::1 127.0.0.1", "pods": "127.0.0.3 127.0.0.2 127.0.0.3", "six": "::1"}}
	addresses := []trigger.Address{{Host: "pods"}, {Host: "localhost"}, {Host: "127.0.0.1", Port: 80}, {Host: "pods", Port: 81}, {Host: "six", Port: 82}, {Host: "typo"}}
	got := NewResolver(z.guard(t), addresses, 80).Resolve(t.Context(), time.Now())
	const want = "{[127.0.0.1:80 127.0.0.2:80 127.0.0.2:81 127.0.0.3:80 127.0.0.3:81 [::1]:82] [typo] <nil>}"
	if fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}

	_, err := NewClient(z.guard(t), got.Endpoints[0], "").JSON(t.Context(), "/")
	if want := []string{"127.0.0.1:80", "[::1]:80"}; err == nil || !slices.Equal(z.dialled, want) {
		t.Errorf("got %v after dialling %v, want to try %v", err, z.dialled, want)
	}
}

func TestResolutionIsCachedAndOutlivesDNS(t *testing.T) {
	z := zone{names: map[string]string{"pods": "127.0.0.1"}}
	resolver, now := NewResolver(z.guard(t), []trigger.Address{{Host: "pods"}}, 80), time.Now()
	check := func(wait time.Duration, want string) {
		t.Helper()
		now = now.Add(wait)
		if got := fmt.Sprint(resolver.Resolve(t.Context(), now)); !strings.HasPrefix(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	check(0, "{[127.0.0.1:80] [] <nil>")
	z.names["pods"] = "127.0.0.2"
	check(time.Second, "{[127.0.0.1:80] [] <nil>")
	check(resolutionLife, "{[127.0.0.2:80] [] <nil>")
	z.down = true
	check(resolutionLife, "{[127.0.0.2:80] [] the DNS lookup of pods failed")
	z.down, z.names = false, nil
	check(0, "{[] [pods] <nil>")
}

func TestResolutionIsCapped(t *testing.T) {
	var many strings.Builder
	for i := range trigger.MaxAddresses + 1 {
		fmt.Fprintf(&many, "127.0.%d.%d ", i/256, i%256)
	}
	z := zone{names: map[string]string{"pods": many.String()}}
	got := NewResolver(z.guard(t), []trigger.Address{{Host: "pods"}}, 80).Resolve(t.Context(), time.Now())
	if len(got.Endpoints) != trigger.MaxAddresses || got.Err == nil {
		t.Errorf("got %d endpoints and %v", len(got.Endpoints), got.Err)
	}
}

func TestAllowedNameCoversItsAddresses(t *testing.T) {
	z := zone{names: map[string]string{"a.models": "127.0.0.1", "other": "127.0.0.2"}}
	guard := z.guard(t, "*.models")
	endpoints := NewResolver(guard, []trigger.Address{{Host: "a.models"}, {Host: "other"}}, 80).Resolve(t.Context(), time.Now()).Endpoints
	for i, want := range []string{"connection refused", "--allow-hosts"} {
		if _, err := NewClient(guard, endpoints[i], "").JSON(t.Context(), "/"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", endpoints[i].Host, err, want)
		}
	}
	if !slices.Equal(z.dialled, []string{"127.0.0.1:80"}) {
		t.Errorf("dialled %v", z.dialled)
	}
}
