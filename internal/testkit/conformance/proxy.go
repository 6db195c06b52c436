package conformance

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// fault is a way in which a proxy fails.
type fault string

const (
	healthy fault = ""
	// refuses is acted out by the dialer, so that the proxy keeps its port.
	refuses      fault = "refuses"
	hangs        fault = "hangs"
	cutsReply    fault = "cuts the reply"
	sendsGarbage fault = "sends garbage"
)

// proxy passes bytes between a source and its backend, and knows nothing of their protocol.
type proxy struct {
	Backend
	// address is where the proxy listens.
	address string

	// mu guards the fields below.
	mu      sync.Mutex
	fault   fault
	clients map[net.Conn]struct{}
	// swallowed counts the replies that a hang has kept back.
	swallowed int
}

// startProxy serves plain TCP if config is nil.
func startProxy(t *testing.T, backend Backend, config *tls.Config) *proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	p := &proxy{Backend: backend, address: listener.Addr().String(), clients: make(map[net.Conn]struct{})}
	var accepting, relays sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.add(client)
			relays.Go(func() { p.relay(t, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.set(refuses)
		relays.Wait()
	})
	return p
}

// set changes how the proxy behaves. A refusal ends its connections, as does the end of a hang.
func (p *proxy) set(next fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next == refuses || p.fault == hangs {
		for client := range p.clients {
			_ = client.Close()
		}
	}
	p.fault = next
}

// proxyState is a proxy at one moment.
type proxyState struct {
	fault                  fault
	connections, swallowed int
}

func (p *proxy) state() proxyState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return proxyState{p.fault, len(p.clients), p.swallowed}
}

func (p *proxy) add(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients[client] = struct{}{}
}

func (p *proxy) drop(client net.Conn) {
	_ = client.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.clients, client)
}

func (p *proxy) relay(t *testing.T, client net.Conn) {
	backend, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.Address)
	if err != nil {
		p.drop(client)
		return
	}
	var requests sync.WaitGroup
	requests.Go(func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	})
	p.relayReplies(client, backend)
	p.drop(client)
	requests.Wait()
}

func (p *proxy) relayReplies(client io.Writer, backend io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := backend.Read(buffer)
		if err != nil {
			return
		}
		switch p.state().fault {
		case healthy:
			_, _ = client.Write(buffer[:n]) // A client that has gone ends the other direction too.
		case hangs:
			p.mu.Lock()
			p.swallowed++
			p.mu.Unlock()
		case cutsReply:
			_, _ = client.Write(buffer[:n-max(n/8, 1)])
			return
		case sendsGarbage:
			_, _ = io.WriteString(client, sourcetest.Planted+"\r\n\r\n")
			return
		case refuses:
			return
		}
	}
}
