// Package kube follows a trigger's name to its ScaledObject or ScaledJob, to the scale target, and
// to that target's pods.
//
// Each namespace has up to three mirrors, which client-go keeps current: ScaledObjects, ScaledJobs and
// pods. Watching by namespace is what lets inferscale run on Roles alone. A target reads /scale on a timer,
// and selects its pods from the namespace's index. A Workload puts the two together without any I/O.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/connrotation"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/panics"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Client shares connections and watches between workloads. It does nothing until Follow or Sweep.
type Client struct {
	api         *API
	connections *connrotation.Dialer
	log         *zap.Logger
	schema      trigger.Schema
	publicKeys  publicKeys
	// ctx ends with Close, and all background work with it.
	ctx    context.Context
	cancel context.CancelFunc
	// outage holds the cause while the heartbeat finds the API server away.
	outage atomic.Pointer[error]

	// Lists and writes have turns of their own, so that slow targets cannot keep a mirror stale, and a burst of
	// writes cannot make fleets unknown.
	requests, lists, writes *fair.Turns
	firstCalls              *fair.Quota
	kinds                   *kinds

	heartbeat source.Shared[struct{}, *heartbeat]
	owners    source.Shared[string, *owners]
	pods      source.Shared[string, *namespacePods]
	rights    source.Shared[string, *patchRight]
	targets   source.Shared[targetKey, *target]
	secrets   source.Shared[secretsKey, *secrets]
	// targetCount and namespaceCount space out the routine reads of /scale.
	targetCount, namespaceCount atomic.Int64
	// secretsCount spaces out the routine reads of Secrets, and hurriedReads limits the others.
	secretsCount atomic.Int64
	hurriedReads *rate.Limiter
	// recorder starts with the first event.
	recorder func() record.EventRecorder
}

// New does no I/O. The schema tells which of a trigger's keys are secret.
func New(config *rest.Config, schema trigger.Schema, log *zap.Logger) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.Dial == nil {
		config.Dial = newDialer().DialContext
	}
	c := &Client{connections: connrotation.NewDialer(config.Dial), log: log, schema: schema, publicKeys: publicKeysOf(schema)}
	config.Dial = c.dial
	api, err := NewAPI(config)
	if err != nil {
		return nil, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	c.api = api
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.kinds = newKinds(c)
	c.recorder = sync.OnceValue(c.startRecorder)
	c.hurriedReads = rate.NewLimiter(secretsReadsPerSecond, secretsReadsPerSecond)

	const fix = "check that the Kubernetes API server, and any API that serves a scale target, answers promptly"
	// Most requests take milliseconds, so 64 at once read 5,000 targets as fast as the server can answer.
	c.requests = fair.NewTurns(fair.Limits{
		InAll: 64, PerNamespace: 16, Guaranteed: 2,
		What: "Kubernetes requests at once", NamespaceFix: fix, InAllFix: fix,
	})
	// A page of a list takes some megabytes until it is trimmed.
	c.lists = fair.NewTurns(fair.Limits{
		InAll: 12, PerNamespace: 2,
		What: "Kubernetes lists at once", NamespaceFix: fix, InAllFix: fix,
	})
	// A write costs the API server several reads.
	c.writes = fair.NewTurns(fair.Limits{
		InAll: 8, PerNamespace: 4,
		What: "Kubernetes writes at once", NamespaceFix: fix, InAllFix: fix,
	})
	// Each call that waits holds a goroutine's stack. One that may not wait reads as Unknown.
	c.firstCalls = fair.NewQuota(fair.Limits{InAll: 1024, PerNamespace: 256, Guaranteed: 8})
	return c, nil
}

// newDialer has the kernel drop a connection after 15 s without a sign of its peer. The heartbeat cannot
// see one dead connection among live ones.
func newDialer() *net.Dialer {
	return &net.Dialer{
		Timeout:         requestTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 6 * time.Second, Interval: 3 * time.Second, Count: 3},
	}
}

// dial drops a connection that is made after Close, since net/http finishes a dial whose request has ended.
func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.connections.DialContext(ctx, network, address)
	if err == nil && c.ctx.Err() != nil {
		_ = conn.Close() // Nothing has been written.
		return nil, net.ErrClosed
	}
	return conn, err
}

// Close ends every watch and connection. Workloads that are still open become Unknown.
func (c *Client) Close() {
	c.cancel()
	c.connections.CloseAll()
}

// reachable returns why no request is worth sending, and no copy can be trusted.
func (c *Client) reachable() error {
	if c.ctx.Err() != nil {
		return errors.New("inferscale is shutting down")
	}
	if cause := c.outage.Load(); cause != nil {
		return *cause
	}
	return nil
}

// awaitTurn admits a request that a sample waits for.
func (c *Client) awaitTurn(ctx context.Context, turns *fair.Turns, namespace string) (release func(), err error) {
	if err := c.reachable(); err != nil {
		return nil, err
	}
	release, err = turns.Wait(ctx, namespace, fair.Proven)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errTimeout
	}
	return release, err
}

// contain turns a panic into an error.
func (c *Client) contain(work func() error) (err error) {
	defer panics.Recover(c.log, "the Kubernetes client", &err)
	return work()
}
