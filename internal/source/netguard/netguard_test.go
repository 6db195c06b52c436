package netguard_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/testkit"
)

// dial returns the addresses that the guard let through. Nothing reaches the network.
func dial(t *testing.T, allow, target string) (dialled string, err error) {
	t.Helper()
	names := map[string]string{
		"redis.jobs.svc": "10.1.0.5", "evil.example": "169.254.169.254", "mixed.example": "169.254.0.1 10.1.0.5 192.0.2.1",
		"notjobs.svc": "10.1.0.6",
	}
	guard := testkit.Network{
		Allow: append([]string{}, strings.FieldsFunc(allow, func(r rune) bool { return r == ',' })...),
		Lookup: func(_ context.Context, host string) (found []netip.Addr, _ error) {
			for text := range strings.FieldsSeq(names[strings.ToLower(host)]) {
				found = append(found, netip.MustParseAddr(text))
			}
			return found, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dialled += address
			return new(net.TCPConn), nil
		},
	}.Guard(t)
	_, err = guard.DialContext(t.Context(), "tcp", target)
	return dialled, err
}

func TestOnlyAllowedAddressesAreDialled(t *testing.T) {
	for _, c := range []struct{ allow, target, want string }{
		{"", "redis.jobs.svc:6379", "10.1.0.5:6379"},
		{"10.0.0.0/8", "redis.jobs.svc:6379", "10.1.0.5:6379"},
		{"10.1.0.5", "[::ffff:10.1.0.5]:80", "10.1.0.5:80"},
		{" *.jobs.svc ", "REDIS.jobs.svc:6379", "10.1.0.5:6379"},
		{"10.0.0.0/8", "mixed.example:80", "10.1.0.5:80"},
		{"*.jobs.svc", "notjobs.svc:80", ""},
		{"redis.jobs.svc", "10.1.0.5:6379", ""},
		{"192.168.0.0/16", "redis.jobs.svc:6379", ""},
		{"", "169.254.169.254:80", ""},
		{"", "[::ffff:169.254.169.254]:80", ""},
		{"", "[fe80::1%eth0]:80", ""},
		{"", "[fd00:ec2::254]:80", ""},
		{"", "0.0.0.0:80", ""},
		{"0.0.0.0/0,evil.example", "evil.example:80", ""},
	} {
		dialled, err := dial(t, c.allow, c.target)
		if _, refused := errors.AsType[*netguard.RefusedError](err); dialled != c.want || refused != (c.want == "") {
			t.Errorf("%+v: dialled %q: %v", c, dialled, err)
		}
	}
}

func TestTheSystemsDialerIsGuardedToo(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	for allow, allowed := range map[string]bool{"127.0.0.1": true, "localhost": true, "127.0.0.2": false} {
		guard, err := netguard.New(netguard.Options{Allow: []string{allow}})
		if err != nil {
			t.Fatal(err)
		}
		conn, err := guard.DialContext(t.Context(), "tcp", "localhost:"+port)
		if err == nil {
			conn.Close()
		}
		if _, refused := errors.AsType[*netguard.RefusedError](err); refused == allowed || (err == nil) != allowed {
			t.Errorf("allowing %s: %v", allow, err)
		}
	}
}

func TestAMalformedRuleIsAnError(t *testing.T) {
	for _, rule := range []string{"redis:6379", "10.0.0.0/33", "10.0.0", "*", "http://a", " "} {
		if _, err := netguard.New(netguard.Options{Allow: []string{rule}}); err == nil {
			t.Errorf("%q was accepted", rule)
		}
	}
}
