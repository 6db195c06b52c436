package main

import (
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/inferscale/inferscale/server"
)

func newServeCommand() *cobra.Command {
	options := server.Defaults()
	var level string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer KEDA over gRPC",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.SampleInterval == 0 || options.MaxTriggers == 0 || options.MaxTriggersPerNamespace == 0 {
				return errors.New("--sample-interval, --max-triggers and --max-triggers-per-namespace must be above zero")
			}
			if !cmd.Flags().Changed("kubernetes") {
				options.Kubernetes = options.Kubeconfig != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
			}
			if options.Log, err = newLogger(cmd.ErrOrStderr(), level); err != nil {
				return err
			}
			// net/http's client writes surplus reply bytes there, and no reply's text may be logged.
			log.SetOutput(io.Discard)
			scaler, err := server.New(options)
			if err != nil {
				return err
			}
			return scaler.Serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.GRPCAddress, "grpc-address", options.GRPCAddress, "host:port for KEDA and inferscale explain")
	flags.StringVar(&options.HTTPAddress, "http-address", options.HTTPAddress, "host:port for probes, /metrics and the status page")
	flags.DurationVar(&options.SampleInterval, "sample-interval", options.SampleInterval, "how often each trigger's sources are read")
	flags.BoolVar(&options.Kubernetes, "kubernetes", false, "read replicas and pods from Kubernetes (default: on in a pod or with --kubeconfig)")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "kubeconfig file, for running outside the cluster")
	flags.StringVar(&options.TLSCert, "tls-cert", "", "PEM certificate file for gRPC; reloaded when it changes")
	flags.StringVar(&options.TLSKey, "tls-key", "", "PEM key file for --tls-cert")
	flags.StringVar(&options.TLSClientCA, "tls-client-ca", "", "PEM CA file; clients must show a certificate that it signed")
	flags.StringSliceVar(&options.AllowHosts, "allow-hosts", nil,
		"addresses, CIDR ranges, names and *.suffix patterns that triggers may reach (default: all but link-local)")
	flags.IntVar(&options.MaxTriggers, "max-triggers", options.MaxTriggers, "most triggers in all")
	flags.IntVar(&options.MaxTriggersPerNamespace, "max-triggers-per-namespace", options.MaxTriggersPerNamespace, "most triggers in one namespace")
	flags.StringVar(&options.Workloads, "workloads", "", "YAML file of workloads to sample without a KEDA trigger; read once, at start")
	flags.StringVar(&level, "log-level", "info", "debug, info, warn or error")
	return cmd
}

func newLogger(out io.Writer, levelName string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		return nil, errors.New("--log-level must be debug, info, warn or error")
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level)
	// One dead Redis fails thousands of triggers in the same second, all with the same message.
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 200, 100)), nil
}
