package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/inferscale/inferscale/internal/check"
)

type checkOptions struct {
	strict, live        bool
	output              string
	kubeconfig, context string
	scaler              clientFlags
}

func newCheckCommand() *cobra.Command {
	var options checkOptions
	cmd := &cobra.Command{
		Use:   "check {FILE... | --live NAMESPACE/NAME}",
		Short: "Find what is wrong with a set-up",
		Long: "Check reads manifests from files, directories or - for standard input, and reports what would keep\n" +
			"inferscale from scaling them well. It exits 1 if it finds an error.\n\n" +
			"With --live it follows a running ScaledObject or ScaledJob through KEDA, the HPA, inferscale and\n" +
			"the pods, and exits 1 if a link is broken.",
		Example: "  inferscale check worker.yaml\n" +
			"  helm template ./chart | inferscale check --strict -\n" +
			"  inferscale check --live team/worker",
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.output != "text" && options.output != "json" {
				return errors.New("--output must be text or json")
			}
			if options.live {
				return options.checkLive(cmd, args)
			}
			return options.checkManifests(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.strict, "strict", false,
		"fail on warnings too; with --live, on links that could not be checked")
	flags.StringVarP(&options.output, "output", "o", "text", "text or json")
	flags.BoolVar(&options.live, "live", false, "check a running workload instead of manifests")
	flags.StringVar(&options.kubeconfig, "kubeconfig", "", "kubeconfig file for --live (default: as kubectl finds it)")
	flags.StringVar(&options.context, "context", "", "kubeconfig context for --live")
	options.scaler.register(cmd)
	return cmd
}

func (o *checkOptions) checkManifests(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("nothing to check: name files or directories, or - for standard input")
	}
	report := check.Manifests(paths, cmd.InOrStdin())
	if err := o.write(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	switch {
	case report.Errors > 0:
		return errors.New("the check found errors")
	case o.strict && report.Warnings > 0:
		return errors.New("the check found warnings, and --strict is set")
	}
	return nil
}

func (o *checkOptions) write(out io.Writer, report interface{ WriteText(io.Writer) error }) error {
	if o.output == "text" {
		return report.WriteText(out)
	}
	return writeJSON(out, report)
}

func writeJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}
