// Package gpuagent reads one node's GPUs through DCGM and serves them in dcgm-exporter's format.
// It is the project's only cgo, and only cmd/inferscale-gpu-agent imports it.
package gpuagent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// A reading is served for this many intervals, and at least for minFreshFor.
	freshIntervals = 3
	minFreshFor    = 5 * time.Second
	// hungAfter leaves an embedded engine time to start on a large node.
	hungAfter = 2 * time.Minute
	// stopTimeout bounds the wait for a DCGM call, which cannot be cancelled.
	stopTimeout = 5 * time.Second
	// maxBackoff bounds how long a restarted host engine goes unread.
	maxBackoff = 15 * time.Second

	httpTimeout     = 10 * time.Second
	httpIdleTimeout = 2 * time.Minute
)

// errNoLibrary is the one failure that waiting cannot mend.
var errNoLibrary = errors.New("libdcgm.so.4 is not installed")

// Options configures an agent.
type Options struct {
	HostEngine HostEngine
	// KubeletSocket is "" to leave out pod labels.
	KubeletSocket string
	NodeName      string
	Interval      time.Duration
	Logger        *zap.Logger
}

// deviceID names a GPU, or one MIG instance of it.
type deviceID struct {
	uuid string
	// instance is NVML's id of the GPU instance, and "" for a whole GPU.
	instance string
}

// device is one reading of a GPU or a MIG instance.
type device struct {
	deviceID
	index uint
	model string
	// file is the name under /dev, such as nvidia0.
	file string
	// values leaves out what DCGM reported as blank.
	values map[gauge]float64
}

// engine is a connection to DCGM's host engine.
type engine interface {
	read() ([]device, error)
	close()
}

type agent struct {
	Options
	connect func(HostEngine, time.Duration) (engine, error)

	// mu guards the rest.
	mu      sync.Mutex
	devices []device
	failure error
	// sampled is when the last attempt ended, well or not.
	sampled time.Time
	claims  []claim
}

func newAgent(options Options) *agent {
	return &agent{Options: options, connect: connect, failure: errors.New("no reading yet"), sampled: time.Now()}
}

// Run samples and serves until the context ends. It fails if DCGM's library is missing, and retries
// every other fault.
func Run(ctx context.Context, listener net.Listener, options Options) error {
	a := newAgent(options)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	server := &http.Server{
		Handler: a.handler(), ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpIdleTimeout,
	}
	defer server.Close()
	served, sampled := make(chan error, 1), make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	go func() { sampled <- a.sampleDevices(ctx) }()
	if a.KubeletSocket != "" {
		go a.followPods(ctx)
	}

	select {
	case err := <-served:
		return fmt.Errorf("serving metrics: %w", err)
	case err := <-sampled:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-sampled:
		return err
	case <-time.After(stopTimeout):
		return errors.New("stopped with a DCGM call still hanging")
	}
}

// sampleDevices reconnects after any failure, since a lost connection also loses its watches.
func (a *agent) sampleDevices(ctx context.Context) error {
	log := changeLog{logger: a.Logger, failing: "cannot read DCGM", working: "reading DCGM"}
	backoff := a.Interval
	for {
		err := a.readUntilFailure(ctx, func(devices []device) {
			a.record(devices, nil)
			log.report(nil)
			backoff = a.Interval
		})
		if err == nil || errors.Is(err, errNoLibrary) {
			return err
		}
		a.record(nil, err)
		log.report(err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(backoff):
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// readUntilFailure connects and keeps reading. It returns nil when the context ends.
func (a *agent) readUntilFailure(ctx context.Context, publish func([]device)) (err error) {
	defer recoverInto(&err)
	connection, err := a.connect(a.HostEngine, a.Interval)
	if err != nil {
		return err
	}
	defer connection.close()
	for {
		devices, err := connection.read()
		if err != nil {
			return err
		}
		publish(devices)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(a.Interval):
		}
	}
}

func (a *agent) record(devices []device, failure error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.devices = devices
	a.failure = failure
	a.sampled = time.Now()
}

func (a *agent) recordClaims(claims []claim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims = claims
}

// latest returns the current reading, or why there is none.
func (a *agent) latest() ([]device, []claim, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure == nil && time.Since(a.sampled) > freshFor(a.Interval) {
		return nil, nil, errors.New("DCGM has stopped answering")
	}
	return a.devices, a.claims, a.failure
}

func (a *agent) hung() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Since(a.sampled) > hungAfter+a.Interval
}

func freshFor(interval time.Duration) time.Duration {
	return max(freshIntervals*interval, minFreshFor)
}

func recoverInto(err *error) {
	cause := recover()
	if cause != nil {
		*err = fmt.Errorf("internal error: %v", cause)
	}
}

// changeLog logs an outcome only when it differs from the one before.
type changeLog struct {
	logger *zap.Logger
	// failing and working are the messages for an error and for none.
	failing, working string
	last             string
}

func (l *changeLog) report(err error) {
	outcome := fmt.Sprint(err)
	switch {
	case outcome == l.last:
	case err != nil:
		l.logger.Warn(l.failing, zap.Error(err))
	default:
		l.logger.Info(l.working)
	}
	l.last = outcome
}
