// Package kube follows a trigger's name to its ScaledObject or ScaledJob, to the scale target, and
// to that target's pods.
package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/inferscale/inferscale/internal/pause"
	"github.com/inferscale/inferscale/internal/source"
)

// LoadConfig reads a kubeconfig file, or the pod's own credentials if the path is empty.
func LoadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("no Kubernetes credentials (%w): mount the ServiceAccount's token, or pass --kubeconfig", err)
		}
		return config, nil
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", kubeconfig, err)
	}
	return config, nil
}

// Client shares connections and watches between workloads. It does nothing while it follows none.
type Client struct {
	api   *api
	log   *zap.Logger
	tasks *tasks

	heartbeat source.Shared[struct{}, *tasks]
	owners    source.Shared[string, *owners]
	targets   source.Shared[targetKey, *target]
	rights    source.Shared[string, *patchRight]
	// targetCount spaces out the routine reads of /scale.
	targetCount atomic.Int64
	// resources maps an apiVersion and kind to the resource's plural name.
	resources sync.Map
}

// New does no I/O.
func New(config *rest.Config, log *zap.Logger) (*Client, error) {
	api, err := newAPI(config)
	if err != nil {
		return nil, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	return &Client{api: api, log: log, tasks: newTasks(log)}, nil
}

// Close ends every watch and connection. Workloads that are still open become Unknown.
func (c *Client) Close() {
	c.tasks.Close()
	c.api.away.Store(new("inferscale is shutting down"))
	c.api.connections.CloseAll()
}

// startHeartbeat watches over the API server itself: a watch on a server that hangs, or behind a
// network that drops packets, looks the same as one on a quiet cluster.
func (c *Client) startHeartbeat() *tasks {
	heartbeat := c.tasks.child()
	heartbeat.repeat(func(ctx context.Context) error {
		err := c.api.ping(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			if c.api.away.Swap(new(err.Error())) == nil {
				c.log.Warn("lost the Kubernetes API server: no workload shrinks until it is back", zap.Error(err))
			}
			// The watches may be waiting on connections that will never deliver again.
			c.api.connections.CloseAll()
		case c.api.away.Swap(nil) != nil:
			c.log.Info("the Kubernetes API server is back")
		}
		return pause.For(ctx, heartbeatInterval)
	}, func(error) {})
	return heartbeat
}
