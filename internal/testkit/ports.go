package testkit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// These ports lie below those that Linux and macOS pick for port 0 and for outgoing connections. One of
// those could be taken while a server starts or restarts, or answer where a test expects a refusal.
const firstPort, portCount = 12_000, 18_000

// givenPorts holds those that FreePort has tried in this process.
var givenPorts sync.Map

// FreePort returns a port that nothing listens on, and never the same one twice. Every server of a test must
// get its port here: one that is chosen elsewhere may be given out before its server binds it.
func FreePort() (port int, err error) {
	if runtime.GOOS == "linux" {
		// A program that started meanwhile would hold the trial socket open for a moment after it is closed here.
		// On other systems Listen takes this lock itself.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	for range 100 {
		// The tests of other packages run at the same time, so they must not count from the same port.
		port = firstPort + rand.IntN(portCount)
		if _, wasGiven := givenPorts.LoadOrStore(port, true); wasGiven {
			continue
		}
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("found no free port: %w", err)
}

// FreeAddress returns FreePort's port on the loopback address.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := FreePort()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", port)
}
