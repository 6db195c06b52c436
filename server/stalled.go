package server

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxStalledReaders is how many replies of one route may wait for their reader. Each holds its page
// in memory: about half a megabyte for /metrics at 5,000 triggers.
const maxStalledReaders = 16

// limitStalledReaders makes room for a new reply by cutting off the reader that has made no progress
// for longest. Refusing the new one instead would let a few stalled readers lock Prometheus out.
func limitStalledReaders(next http.Handler) http.Handler {
	pending := new(pendingWrites)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&trackedReply{ResponseWriter: w, pending: pending}, r)
	})
}

// trackedReply is among the pending writes for as long as a Write lasts.
type trackedReply struct {
	http.ResponseWriter
	pending *pendingWrites
}

func (r *trackedReply) Write(data []byte) (int, error) {
	r.pending.add(r)
	defer r.pending.remove(r)
	return r.ResponseWriter.Write(data)
}

type pendingWrites struct {
	mu sync.Mutex
	// replies has the oldest write first.
	replies []*trackedReply
}

func (p *pendingWrites) add(reply *trackedReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.replies) == maxStalledReaders {
		// This fails only if the connection is already closed.
		_ = http.NewResponseController(p.replies[0].ResponseWriter).SetWriteDeadline(time.Now())
		p.replies = slices.Delete(p.replies, 0, 1)
	}
	p.replies = append(p.replies, reply)
}

func (p *pendingWrites) remove(reply *trackedReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replies = slices.DeleteFunc(p.replies, func(other *trackedReply) bool { return other == reply })
}
