// Package conformance is the one suite that every source passes, whatever its protocol. A source's
// conformance_test.go describes it as a Subject and calls Run. The suite puts a TCP proxy before the
// source's backend, and has the proxy fail or speak TLS.
package conformance

import (
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
)

// Keys is a trigger's metadata, or a part of it. An empty value leaves its key out.
type Keys = map[string]string

// Subject describes a source to the suite.
type Subject struct {
	Kind source.Kind
	// Beside lists other sources that the trigger must name to be valid. They are never read.
	Beside []source.Kind

	// Start starts a healthy backend that speaks no TLS, and stops it when the test ends. If the subject
	// has Credentials, the backend must demand the secret.
	Start func(t *testing.T, secret string) Backend
	// Keys returns a whole trigger that reads a backend at host:port, without credentials. With Members,
	// the address may be a list separated by commas.
	Keys func(address string) Keys
	// Credentials returns the keys that carry a secret. It is nil for a source that sends none.
	Credentials func(secret string) Keys
	// OtherQueue changes the trigger to read other work. It is nil for a source that gives no queue.
	OtherQueue Keys
	// Members means that the source adds up several servers.
	Members bool
	// ThroughKubernetes means that the source dials nothing itself, so it has no TLS keys or allowed hosts.
	ThroughKubernetes bool

	// Prefix starts the names of the TLS keys, as pod does in podCA.
	Prefix string
	// TLSKey is the key that turns TLS on, such as podTLS or redisURL, and TLSValue the value that does so.
	// TLSValue is nil for "true".
	TLSKey   string
	TLSValue func(address string) string
}

// Backend is a running server of the kind that a source reads.
type Backend struct {
	// Address is host:port, on loopback.
	Address string
	// SetWork replaces what the backend holds. It is called before the first read.
	SetWork func(Work)
}

// Work is what a backend holds. A backend leaves out what its source cannot see.
type Work struct {
	Waiting, Running int
	// Completed is a total. It falls only as it would if the backend had lost its data.
	Completed     int
	MemoryPercent int
}

// Run runs the suite. No other test may run in parallel, since it looks for leaked goroutines.
func Run(t *testing.T, subject Subject) {
	testkit.Slow(t)
	for _, check := range []struct {
		name    string
		applies bool
		run     func(*testing.T, Subject)
	}{
		{"placeholders make a valid trigger", true, checkPlaceholders},
		{"work names the queue and no credentials", subject.OtherQueue != nil, checkWork},
		{"Open does no I/O", true, checkOpen},
		{"readings follow the backend and the traits", true, checkReadings},
		{"first totals and resets are not work", true, checkCounters},
		{"faults are unknown and pass", true, checkFaults},
		{"idle pods beside waiting work buy no more", subject.readsJobs(t), checkIdlePods},
		{"work that vanishes in an outage holds the fleet", subject.readsJobs(t), checkLostWork},
		{"only allowed hosts are dialled", !subject.ThroughKubernetes, checkAllowedHosts},
		{"TLS", !subject.ThroughKubernetes, checkTLS},
		{"different credentials share nothing", subject.Credentials != nil, checkCredentials},
		{"a silent member makes a lower bound", subject.Members, checkRollCall},
		{"Close leaves nothing behind", true, checkClose},
	} {
		if check.applies {
			t.Run(check.name, func(t *testing.T) { check.run(t, subject) })
		}
	}
}
