package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/inferscale/inferscale/internal/migrate"
)

type migrateOptions struct {
	migrate.Options
	workloadsFile, namespace string
}

func newMigrateCommand() *cobra.Command {
	var options migrateOptions
	cmd := &cobra.Command{
		Use:   "migrate FILE",
		Short: "Replace KEDA's triggers in manifests with inferscale's",
		Long: "Migrate reads a file, or - for standard input, and prints it with inferscale's triggers in place of\n" +
			"KEDA's, and the settings around them made right. All else stays as it was. Notes go to standard error.\n\n" +
			"An object whose meaning cannot be kept is printed unchanged, and the exit status is then 1.",
		Example: "  inferscale migrate worker.yaml | diff worker.yaml -\n" +
			"  inferscale migrate --latency-target 5m --with deploy/ deploy/scaling.yaml\n" +
			"  kubectl get scaledobjects,triggerauthentications,deployments -o yaml | inferscale migrate -",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := options.validate(args); err != nil {
				return err
			}
			return options.run(cmd, args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.ScalerAddress, "scaler-address", "inferscale.inferscale.svc:6000",
		"where KEDA reaches inferscale")
	flags.DurationVar(&options.LatencyTarget, "latency-target", 0,
		"learn the size that finishes 99% of jobs within this time, in place of KEDA's targets")
	flags.DurationVar(&options.ServiceTime, "service-time", 0,
		"how long a typical job runs, which --latency-target needs for a source that cannot time jobs")
	flags.StringArrayVar(&options.With, "with", nil,
		"a file or directory with Deployments and TriggerAuthentications to consult (repeatable)")
	flags.StringVar(&options.workloadsFile, "write-workloads", "", "also write a new workloads file, for shadow mode")
	flags.StringVarP(&options.namespace, "namespace", "n", "default",
		"in the workloads file, the namespace of objects that name none")
	return cmd
}

func (o *migrateOptions) validate(args []string) error {
	switch {
	case len(args) != 1:
		return errors.New("name one file, or - for standard input; give the files that it refers to with --with")
	case slices.Contains(o.With, "-"):
		return errors.New("--with takes a file or a directory, not standard input")
	case o.ScalerAddress == "" || strings.ContainsFunc(o.ScalerAddress, unicode.IsSpace):
		return errors.New("--scaler-address is empty or has a space: write it as HOST:PORT")
	case o.LatencyTarget < 0 || o.ServiceTime < 0:
		return errors.New("--latency-target and --service-time must be above zero")
	case o.ServiceTime > 0 && o.ServiceTime >= o.LatencyTarget:
		return errors.New("--service-time needs a --latency-target above it, which covers the wait and the job")
	}
	return nil
}

func (o *migrateOptions) run(cmd *cobra.Command, name string) error {
	input := cmd.InOrStdin()
	if name == "-" {
		name = "stdin"
	} else {
		file, err := os.Open(name) //nolint:gosec // The user names the file.
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	result, err := migrate.Manifests(name, input, o.Options)
	if err != nil {
		return err
	}
	if o.workloadsFile != "" {
		if err := writeNewFile(o.workloadsFile, result.Workloads(o.namespace)); err != nil {
			return fmt.Errorf("--write-workloads: %w", err)
		}
	}
	if _, err := cmd.OutOrStdout().Write(result.Text); err != nil {
		return err
	}
	if err := result.WriteNotes(cmd.ErrOrStderr()); err != nil {
		return err
	}
	if !result.IsComplete() {
		return errors.New("some of the input was left as it was")
	}
	return nil
}

// writeNewFile replaces no file, in which the user may have filled in passwords. Only its owner may read it.
func writeNewFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
