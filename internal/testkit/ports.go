package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

// These ports lie below those that Linux and macOS pick for port 0 and for outgoing connections. One of
// those could be taken while a server starts or restarts, or answer where a test expects a refusal.
const firstPort, portCount = 12_000, 18_000

// givenPorts holds those that FreeAddress has tried in this process.
var givenPorts sync.Map

// FreeAddress returns a loopback host:port that nothing listens on, and never the same one twice.
func FreeAddress(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		// The tests of other packages run at the same time, so they must not count from the same port.
		port := firstPort + rand.IntN(portCount)
		if _, wasGiven := givenPorts.LoadOrStore(port, true); wasGiven {
			continue
		}
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			_ = listener.Close()
			return listener.Addr().String()
		}
	}
	t.Fatalf("found no free port: %v", err)
	return ""
}
