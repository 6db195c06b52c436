// Package server serves KEDA's external scaler protocol, and the HTTP endpoints beside it. It
// translates, and decides nothing.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"

	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/view/metrics"
	"github.com/inferscale/inferscale/internal/workload"
)

// drainTimeout is how long shutdown waits for calls, and for streams of other services that would
// otherwise never end.
const drainTimeout = 3 * time.Second

// Options configures a Server. A field left zero takes the default of the flag of the same name.
type Options struct {
	GRPCAddress, HTTPAddress string
	SampleInterval           time.Duration
	// ShutdownDelay is how long it goes on answering after it has been told to stop.
	ShutdownDelay time.Duration
	// Kubernetes turns on access to the cluster: through Kubeconfig if set, else as a pod.
	Kubernetes bool
	Kubeconfig string
	// Namespaces names those that inferscale has Roles in. Empty means that its rights cover the cluster.
	Namespaces []string
	// ReadSecrets lets triggers take values from the Secrets that their authenticationRef leads to.
	ReadSecrets bool
	// TLSCert and TLSKey are files. TLSClientCA also requires a certificate of every client.
	TLSCert, TLSKey, TLSClientCA string
	// AllowHosts limits where triggers may connect: addresses, ranges, names and *.suffix patterns.
	AllowHosts                           []string
	MaxTriggers, MaxTriggersPerNamespace int
	// Workloads is a file of workloads to sample without a KEDA trigger.
	Workloads string
	// Lease, as namespace/name, turns on the election. PodName is this replica's pod in that namespace, and
	// LeaderLabel, as key=value, is what the Service selects.
	Lease, PodName, LeaderLabel string
	// StateDir or StateNamespace is where state is saved. StateName starts the names of the objects in the latter.
	StateDir, StateNamespace, StateName string
	// Log is silent if nil.
	Log *zap.Logger
}

// Defaults returns the options that zero fields stand for.
func Defaults() Options {
	return Options{
		GRPCAddress: "127.0.0.1:6000", HTTPAddress: "127.0.0.1:8080", SampleInterval: time.Second,
		MaxTriggers: 10_000, MaxTriggersPerNamespace: 5_000, StateName: "inferscale-state",
	}
}

func (o Options) complete() (Options, error) {
	defaults := Defaults()
	o.GRPCAddress = cmp.Or(o.GRPCAddress, defaults.GRPCAddress)
	o.HTTPAddress = cmp.Or(o.HTTPAddress, defaults.HTTPAddress)
	o.SampleInterval = cmp.Or(o.SampleInterval, defaults.SampleInterval)
	o.MaxTriggers = cmp.Or(o.MaxTriggers, defaults.MaxTriggers)
	o.MaxTriggersPerNamespace = cmp.Or(o.MaxTriggersPerNamespace, defaults.MaxTriggersPerNamespace)
	o.StateName = cmp.Or(o.StateName, defaults.StateName)
	o.Log = cmp.Or(o.Log, zap.NewNop())
	switch {
	case o.SampleInterval < 10*time.Millisecond || o.SampleInterval > 5*time.Minute:
		return o, errors.New("--sample-interval must be between 10ms and 5m")
	case o.MaxTriggers < 0 || o.MaxTriggersPerNamespace < 0:
		return o, errors.New("--max-triggers and --max-triggers-per-namespace must be above zero")
	case o.ShutdownDelay < 0:
		return o, errors.New("--shutdown-delay must not be negative")
	case o.ReadSecrets && !o.Kubernetes:
		return o, errors.New("--read-secrets needs Kubernetes access: run in a pod, or pass --kubeconfig")
	}
	return o, nil
}

// Server is a scaler whose ports are open.
type Server struct {
	log                        *zap.Logger
	grpcListener, httpListener net.Listener
	grpc                       *grpc.Server
	http                       *http.Server
	health                     *health.Server
	registry                   *workload.Registry
	metrics                    *metrics.Metrics
	shutdownDelay              time.Duration
	// cluster is nil without Kubernetes access, and election is nil without a Lease.
	cluster  *kube.Client
	election *kube.Election
	// namespaces and fromFile wait for lead.
	namespaces          []string
	fromFile            []workload.Ref
	stopSweep           func()
	hasLed, hasResigned atomic.Bool
	// stopping is closed when the shutdown delay is over.
	stopping chan struct{}
	// cleanups run in reverse order.
	cleanups []func()
}

// New checks the options and opens both ports. Serve must follow, to release them.
func New(options Options) (*Server, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	s := &Server{
		log: options.Log, health: health.NewServer(), metrics: metrics.New(),
		shutdownDelay: options.ShutdownDelay, stopping: make(chan struct{}),
		namespaces: options.Namespaces, stopSweep: func() {},
	}
	if err := s.open(options); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

func (s *Server) open(options Options) (err error) {
	if err := s.openRegistry(options); err != nil {
		return err
	}
	if err := s.openElection(options); err != nil {
		return err
	}
	if err := s.readWorkloads(options.Workloads); err != nil {
		return err
	}
	if s.grpc, err = s.newGRPCServer(options); err != nil {
		return err
	}
	s.http = s.newHTTPServer()
	if s.grpcListener, err = s.listen("--grpc-address", options.GRPCAddress); err != nil {
		return err
	}
	if s.httpListener, err = s.listen("--http-address", options.HTTPAddress); err != nil {
		return err
	}
	s.log.Info("listening", zap.String("grpc", s.GRPCAddress()), zap.String("http", s.HTTPAddress()),
		zap.Bool("kubernetes", options.Kubernetes), zap.Bool("tls", options.TLSCert != ""),
		zap.Bool("mutualTLS", options.TLSClientCA != ""))
	return nil
}

func (s *Server) listen(flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: set %s to a free host:port", err, flag)
	}
	s.cleanups = append(s.cleanups, func() { _ = listener.Close() })
	return listener, nil
}

// GRPCAddress is the host:port that the gRPC services listen on.
func (s *Server) GRPCAddress() string { return s.grpcListener.Addr().String() }

// HTTPAddress is the host:port that the HTTP endpoints listen on.
func (s *Server) HTTPAddress() string { return s.httpListener.Addr().String() }

// Serve answers until ctx ends, then shuts down cleanly and returns nil. It also shuts down, and returns an
// error, when another replica has taken the Lease. Call it once.
func (s *Server) Serve(ctx context.Context) error {
	defer s.release()
	if s.election == nil {
		s.lead(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return ignore(s.grpc.Serve(s.grpcListener), grpc.ErrServerStopped) })
	group.Go(func() error { return ignore(s.http.Serve(s.httpListener), http.ErrServerClosed) })
	var deposed error
	if s.election == nil {
		<-ctx.Done()
	} else {
		deposed = s.election.Run(ctx, s.lead, s.resign)
	}

	s.log.Info("shutting down")
	// A Service takes a moment to drop a pod. KEDA reconnects as soon as the port closes, and until that moment
	// it would be sent back here and refused.
	time.Sleep(s.shutdownDelay)
	s.health.Shutdown()
	close(s.stopping)
	force := time.AfterFunc(drainTimeout, s.grpc.Stop)
	s.grpc.GracefulStop()
	force.Stop()
	_ = s.http.Close() // Its replies are read-only views, so there is nothing to finish.
	if s.hasLed.Load() && !s.hasResigned.Load() {
		s.resign(true)
	}
	return errors.Join(deposed, group.Wait())
}

func (s *Server) release() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
