package kube

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"
)

const (
	heartbeatInterval = 2 * time.Second
	// heartbeatTimeout is also how long the server must have given no answer to count as away, so one
	// quick failure changes nothing.
	heartbeatTimeout = 5 * time.Second
	// reconnectAfter is the silence after which connections are taken for dead: three heartbeats that time out.
	// Dropping them ends every watch, and a server that is merely slow would then have to list everything.
	reconnectAfter = 20 * time.Second
)

// heartbeat watches over the API server itself: a watch on a server that hangs, or behind a network
// that drops packets, looks the same as one on a quiet cluster.
type heartbeat struct {
	client *Client
	cancel context.CancelFunc
}

func (c *Client) startHeartbeat() *heartbeat {
	ctx, cancel := context.WithCancel(c.ctx)
	h := &heartbeat{client: c, cancel: cancel}
	go h.run(ctx)
	return h
}

func (h *heartbeat) Close() { h.cancel() }

func (h *heartbeat) run(ctx context.Context) {
	lastAnswer := time.Now()
	for {
		err := h.client.contain(func() error { return h.ping(ctx) })
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			lastAnswer = time.Now()
			h.answered()
		} else {
			h.failed(err, time.Since(lastAnswer))
		}
		sleep(ctx, heartbeatInterval)
	}
}

// ping takes no turn, so that a queue of slow requests is not mistaken for an outage.
func (h *heartbeat) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	err := h.client.api.client.Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if code := statusCode(err); code != 0 && code < http.StatusInternalServerError {
		return nil // A refusal is an answer too.
	}
	return explain("ask for its version", err)
}

func (h *heartbeat) answered() {
	previous := h.client.outage.Swap(nil)
	if previous != nil {
		h.client.log.Info("the Kubernetes API server is back")
	}
}

func (h *heartbeat) failed(cause error, silence time.Duration) {
	if silence < heartbeatTimeout {
		return
	}
	previous := h.client.outage.Swap(&cause)
	if previous == nil {
		h.client.log.Warn("lost the Kubernetes API server: no workload shrinks until it is back", zap.Error(cause))
	}
	if silence >= reconnectAfter {
		h.client.connections.CloseAll()
	}
}
