package main

import (
	"errors"
	"io"
	"log"
	"math"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/inferscale/inferscale/server"
)

// goMemoryShare is the part of the container's memory limit that Go may use. The rest is for what Go
// does not count: the program's code, and the kernel's buffers for thousands of sockets.
const goMemoryShare = 0.8

// gcPercent lets the heap grow by half between collections. Go's default lets it double, and nearly all of
// inferscale's heap stays in use.
const gcPercent = 50

// One dead Redis fails thousands of triggers in the same second, all with the same message. So each
// second, a message is logged logBurst times, and after that once in logThereafter.
const (
	logBurst      = 200
	logThereafter = 100
)

type serveOptions struct {
	server.Options
	logLevel string
}

func newServeCommand() *cobra.Command {
	options := serveOptions{Options: server.Defaults()}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer KEDA over gRPC",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return options.serve(cmd) },
	}
	options.register(cmd.Flags())
	return cmd
}

func (o *serveOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.GRPCAddress, "grpc-address", o.GRPCAddress, "host:port for KEDA and inferscale explain")
	flags.StringVar(&o.HTTPAddress, "http-address", o.HTTPAddress, "host:port for probes, /metrics and the status page")
	flags.DurationVar(&o.SampleInterval, "sample-interval", o.SampleInterval,
		"how often each trigger's sources are read")
	flags.BoolVar(&o.Kubernetes, "kubernetes", false,
		"read replicas and pods from Kubernetes (default: on in a pod or with --kubeconfig)")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "kubeconfig file, for running outside the cluster")
	flags.StringSliceVar(&o.Namespaces, "namespaces", nil,
		"the namespaces that inferscale has Roles in, where it clears its old annotations (default: the whole cluster)")
	flags.StringVar(&o.Lease, "lease", "", "NAMESPACE/NAME of a Lease; replicas that share one elect a leader")
	flags.StringVar(&o.PodName, "pod-name", "", "with --lease, this replica's pod, in the Lease's namespace")
	flags.StringVar(&o.LeaderLabel, "leader-label", "",
		"with --lease, the KEY=VALUE that the Service selects, which only the leader's pod keeps")
	flags.StringVar(&o.StateDir, "state-dir", "", "directory to keep what was learned and the scorecards in")
	flags.StringVar(&o.StateNamespace, "state-namespace", "", "namespace to keep them in instead, as ConfigMaps")
	flags.StringVar(&o.StateName, "state-name", o.StateName, "what the names of those ConfigMaps start with")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0,
		"how long to go on answering after SIGTERM and any handover, while a Service drops the pod")
	flags.BoolVar(&o.ReadSecrets, "read-secrets", false,
		"take a trigger's credentials from the TriggerAuthentication that its authenticationRef names")
	flags.StringVar(&o.TLSCert, "tls-cert", "", "PEM certificate file for gRPC; reloaded when it changes")
	flags.StringVar(&o.TLSKey, "tls-key", "", "PEM key file for --tls-cert")
	flags.StringVar(&o.TLSClientCA, "tls-client-ca", "", "PEM CA file; clients must show a certificate that it signed")
	flags.StringSliceVar(&o.AllowHosts, "allow-hosts", nil,
		"addresses, CIDR ranges, names and *.suffix patterns that triggers may reach (default: all but link-local)")
	flags.IntVar(&o.MaxTriggers, "max-triggers", o.MaxTriggers, "most triggers in all")
	flags.IntVar(&o.MaxTriggersPerNamespace, "max-triggers-per-namespace", o.MaxTriggersPerNamespace,
		"most triggers in one namespace")
	flags.StringVar(&o.Workloads, "workloads", "",
		"YAML file of workloads to sample without a KEDA trigger; read once, at start")
	flags.StringVar(&o.logLevel, "log-level", "info",
		"debug, info, warn or error; debug adds each of KEDA's calls, and each sample whose reasons are new")
}

func (o *serveOptions) serve(cmd *cobra.Command) error {
	// The server would take a zero for its default, which is not what someone who typed it meant.
	if o.SampleInterval == 0 || o.MaxTriggers == 0 || o.MaxTriggersPerNamespace == 0 {
		return errors.New("--sample-interval, --max-triggers and --max-triggers-per-namespace must be above zero")
	}
	if !cmd.Flags().Changed("kubernetes") {
		o.Kubernetes = o.Kubeconfig != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	}
	logger, err := newLogger(cmd.ErrOrStderr(), o.logLevel)
	if err != nil {
		return err
	}
	o.Log = logger
	// net/http's client writes surplus reply bytes to the standard log, and no reply's text may be logged.
	log.SetOutput(io.Discard)
	limitMemory(logger, memlimit.FromCgroup)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}

	scaler, err := server.New(o.Options)
	if err != nil {
		return err
	}
	return scaler.Serve(cmd.Context())
}

// limitMemory makes Go collect garbage before the container runs out of memory. GOMEMLIMIT wins if it is set.
func limitMemory(logger *zap.Logger, containerLimit memlimit.Provider) {
	limit, err := memlimit.Set(memlimit.WithProvider(containerLimit), memlimit.WithRatio(goMemoryShare))
	switch {
	case err != nil:
		logger.Info("found no memory limit: set GOMEMLIMIT to give one", zap.Error(err))
	case limit < math.MaxInt64:
		logger.Info("limiting Go's memory", zap.Int64("MiB", limit>>20))
	}
}

func newLogger(out io.Writer, levelName string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		return nil, errors.New("--log-level must be debug, info, warn or error")
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, logBurst, logThereafter)), nil
}
