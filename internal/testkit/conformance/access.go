package conformance

import (
	"crypto/tls"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func checkAllowedHosts(t *testing.T, subject Subject) {
	r := newRig(t, subject, "allowed.test")
	server := r.start()
	r.open(t, server.address).awaitCause("--allow-hosts")
	r.open(t, byName(server.address)).awaitCause("--allow-hosts")
	if dials := r.dials.Load(); dials > 0 {
		t.Errorf("%d dials of an address that is not allowed", dials)
	}

	r = newRig(t, subject, hostName)
	r.open(t, byName(r.start().address)).awaitWork(busy)
}

func checkCredentials(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	server := r.start()
	rightful := r.open(t, server.address)
	rightful.awaitWork(busy)
	for _, secret := range []string{"", "not-" + sourcetest.Planted} {
		r.open(t, server.address, subject.Credentials(secret)).awaitCause(subject.Prefix)
	}
	server.SetWork(busier)
	rightful.awaitWork(busier)
}

// certificates is a private authority, and what it has issued.
type certificates struct {
	authority, server, client testkit.Certificate
}

func newCertificates() certificates {
	authority := testkit.NewAuthority()
	return certificates{authority, authority.Issue(hostName), authority.Issue("inferscale")}
}

// tlsKeys returns all that a trigger needs to read a server with these certificates.
func (s Subject) tlsKeys(address string, c certificates) Keys {
	on := "true"
	if s.TLSValue != nil {
		on = s.TLSValue(address)
	}
	return Keys{
		s.TLSKey: on, s.Prefix + "CA": c.authority.CertPEM, s.Prefix + "ServerName": hostName,
		s.Prefix + "ClientCert": c.client.CertPEM, s.Prefix + "ClientKeyFromEnv": c.client.KeyPEM,
	}
}

// checkTLS keeps a trigger with the right keys open throughout, so the others also show that they
// cannot use its connection or its replies.
func checkTLS(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	ours, foreign := newCertificates(), newCertificates()
	plain := r.start()
	server := r.proxyTo(plain.Backend, &tls.Config{
		Certificates: []tls.Certificate{ours.server.Pair()},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ours.authority.Pool(),
	})
	right := subject.tlsKeys(server.address, ours)
	r.open(t, server.address, right).awaitWork(busy)

	ca, name := subject.Prefix+"CA", subject.Prefix+"ServerName"
	certificate, key := subject.Prefix+"ClientCert", subject.Prefix+"ClientKeyFromEnv"
	t.Run("the host is the default server name", func(t *testing.T) {
		address := byName(server.address)
		r.open(t, address, subject.tlsKeys(address, ours), Keys{name: ""}).awaitWork(busy)
	})
	strangers := Keys{certificate: foreign.client.CertPEM, key: foreign.client.KeyPEM}
	for _, test := range []struct {
		name    string
		changes Keys
		blamed  string
	}{
		{"no CA", Keys{ca: ""}, ca},
		{"another CA", Keys{ca: foreign.authority.CertPEM}, ca},
		{"no server name", Keys{name: ""}, name},
		{"another server name", Keys{name: "other.test"}, name},
		{"no client certificate", Keys{certificate: "", key: ""}, certificate},
		{"a stranger's certificate", strangers, certificate},
	} {
		t.Run(test.name, func(t *testing.T) { r.open(t, server.address, right, test.changes).awaitCause(test.blamed) })
	}
	t.Run("plain to a TLS port", func(t *testing.T) { r.open(t, server.address).awaitCause(subject.TLSKey) })
	t.Run("TLS to a plain port", func(t *testing.T) {
		r.open(t, plain.address, subject.tlsKeys(plain.address, ours)).awaitCause(subject.TLSKey)
	})
}
