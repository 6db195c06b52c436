// Command inferscale-gpu-agent serves one node's GPU memory use, read from DCGM, in dcgm-exporter's
// format.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/inferscale/inferscale/cmd/inferscale-gpu-agent/internal/gpuagent"
	"github.com/inferscale/inferscale/cmd/internal/envflag"
)

// version is set by the linker.
var version = "dev"

const (
	minInterval = 100 * time.Millisecond
	maxInterval = time.Minute
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "inferscale-gpu-agent:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var options gpuagent.Options
	var address string
	command := &cobra.Command{
		Use:   "inferscale-gpu-agent",
		Short: "Serve this node's GPU memory use in dcgm-exporter's format",
		Long: "Serve this node's GPU memory use in dcgm-exporter's format, for gpuMemorySource: dcgm.\n" +
			"Every flag is also a variable: --host-engine is INFERSCALE_HOST_ENGINE.",
		Version: version, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := envflag.Apply(command.Flags()); err != nil {
				return err
			}
			return run(command.Context(), address, options)
		},
	}
	hostName, _ := os.Hostname() // Only a label depends on it.
	flags := command.Flags()
	flags.StringVar(&address, "http-address", "127.0.0.1:9400", "where to serve /metrics, /healthz and /readyz")
	flags.Var(&options.HostEngine, "host-engine",
		"a running nv-hostengine, as host:port or unix:///path (default: embedded)")
	flags.DurationVar(&options.Interval, "sample-interval", time.Second, "time between readings")
	flags.StringVar(&options.KubeletSocket, "kubelet-socket", "/var/lib/kubelet/pod-resources/kubelet.sock",
		"the kubelet's pod-resources socket; empty leaves out pod labels")
	flags.StringVar(&options.NodeName, "node-name", hostName, "the value of the Hostname label")
	return command
}

func run(ctx context.Context, address string, options gpuagent.Options) error {
	if options.Interval < minInterval || options.Interval > maxInterval {
		return errors.New("--sample-interval is out of range: write a duration from 100ms to 1m")
	}
	logger, err := zap.NewProduction()
	if err != nil {
		return err
	}
	options.Logger = logger
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	logger.Info("serving", zap.Stringer("address", listener.Addr()), zap.String("version", version))
	return gpuagent.Run(ctx, listener, options)
}
