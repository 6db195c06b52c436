// Command inferscale is a KEDA external scaler for GPU workloads, and the tools to debug it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/inferscale/inferscale/cmd/internal/envflag"
)

// version is set by the linker in a release.
var version string

func main() {
	root := newRootCommand()
	ctx := context.Background()
	if catchesSignals(root, os.Args[1:]) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		// After the first signal, a second one ends the process at once.
		context.AfterFunc(ctx, stop)
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "inferscale:", err)
		os.Exit(1)
	}
}

// catchesSignals is true of the commands that run until they are stopped. The others have nothing
// to wind down, and would not notice a signal while they read input or compute.
func catchesSignals(root *cobra.Command, args []string) bool {
	cmd, _, err := root.Find(args)
	return err == nil && (cmd.Name() == "serve" || cmd.Name() == "explain" || cmd.Name() == "record")
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "inferscale",
		Short: "Scale GPU workloads on queue depth, GPU memory and p99 latency",
		Long: "inferscale is a KEDA external scaler for GPU workloads.\n\n" +
			"Every flag is also a variable: INFERSCALE_GRPC_ADDRESS stands for --grpc-address.",
		Version:           currentVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return envflag.Apply(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newServeCommand(), newMigrateCommand(), newCheckCommand(), newExplainCommand(), newRecordCommand(),
		newSimulateCommand(), newVersionCommand(),
	)
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "inferscale", currentVersion())
		},
	}
}

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
