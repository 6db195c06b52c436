//go:build e2e

package rig

import (
	"context"
	"net"
	"sync"
	"testing"
)

// Proxy forwards each connection to the first backend that accepts it. That is enough to stand for a
// ClusterIP Service, and for a network path that fails.
type Proxy struct {
	Address  string
	backends []string

	mu    sync.Mutex
	state proxyState
	links map[*link]struct{}
}

type proxyState int

const (
	forwarding proxyState = iota
	resetting
	dropping
)

type link struct {
	client net.Conn
	// lost links stay open and carry nothing, even once the path is restored. Proxy.mu guards it.
	lost bool
}

// Proxy listens until the test ends.
func (c *Cluster) Proxy(t testing.TB, backends ...string) *Proxy {
	t.Helper()
	p := &Proxy{Address: c.Address(), backends: backends, links: map[*link]struct{}{}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", p.Address)
	Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

// Cut closes every connection, and new ones as they arrive.
func (p *Proxy) Cut() { p.set(resetting) }

// Hang discards all traffic without closing anything, as a network that drops packets does.
func (p *Proxy) Hang() { p.set(dropping) }

// Restore lets new connections through.
func (p *Proxy) Restore() { p.set(forwarding) }

func (p *Proxy) set(state proxyState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	for l := range p.links {
		p.enforce(l)
	}
}

func (p *Proxy) enforce(l *link) {
	l.lost = l.lost || p.state == dropping
	if p.state == resetting {
		l.client.Close()
	}
}

func (p *Proxy) serve(client net.Conn) {
	l := &link{client: client}
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.enforce(l)
	p.mu.Unlock()
	defer func() {
		client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	}()

	for _, address := range p.backends {
		if backend, err := new(net.Dialer).DialContext(context.Background(), "tcp", address); err == nil {
			var replies sync.WaitGroup
			replies.Go(func() {
				if p.forward(l, client, backend); !p.isLost(l) {
					client.Close()
				}
			})
			p.forward(l, backend, client)
			backend.Close()
			replies.Wait()
			return
		}
	}
}

func (p *Proxy) isLost(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return l.lost
}

func (p *Proxy) forward(l *link, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !p.isLost(l) {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
