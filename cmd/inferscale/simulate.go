package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// gcPercentWhileReading keeps a large trace, which is most of the heap and cheap to collect, from doubling it.
	gcPercentWhileReading = 20
	// progressEvery keeps short runs quiet.
	progressEvery = 2 * time.Second
)

type simulateOptions struct {
	settings              simulate.Settings
	columns               trace.Options
	trace, output, report string
	engine, balancer      string
	policies, keys, cron  []string

	latencyTargets, firstTokenTargets, perTokenTargets targetList
}

func newSimulateCommand() *cobra.Command {
	o := simulateOptions{settings: simulate.Defaults()}
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Replay requests through inferscale and other autoscalers, and compare their cost",
		Example: "  inferscale simulate\n" +
			"  inferscale simulate --trace requests.csv --latency-target 180s --cold-start 60s --report out.html\n" +
			"  inferscale simulate --trace requests.csv --latency-target 60s,120s,300s\n" +
			"  inferscale simulate --trace requests.csv --policy inferscale --set queueTarget=5\n" +
			"  inferscale simulate --engine llama8b-a100 --first-token-target 2s --per-token-target 50ms",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("simulate takes only flags, not %q: name a trace with --trace", args[0])
			}
			return o.run(cmd)
		},
	}
	cmd.Flags().SortFlags = false
	o.registerRun(cmd.Flags())
	o.registerEngine(cmd.Flags())
	registerColumns(cmd.Flags(), &o.columns)
	return cmd
}

func (o *simulateOptions) registerRun(flags *pflag.FlagSet) {
	s := &o.settings
	flags.StringVar(&o.trace, "trace", "",
		"requests as CSV, TSV or JSON Lines, or - for standard input (default: a synthetic day)")
	flags.Var(&o.latencyTargets, "latency-target",
		fmt.Sprintf("the latency to hold, or several to compare, such as 60s,120s,300s (default %s)", s.Target))
	flags.Float64Var(&s.Percentile, "latency-percentile", s.Percentile,
		"the share of requests, in percent, that must meet the targets")
	flags.IntVar(&s.Concurrency, "concurrency", s.Concurrency, "requests that one replica runs at once")
	flags.DurationVar(&s.ColdStart, "cold-start", s.ColdStart, "time from a pod's creation to its being ready")
	flags.Float64Var(&s.Jitter, "cold-start-jitter", 0, "how far one cold start may differ, from 0 to 1")
	flags.IntVar(&s.InitialReplicas, "initial-replicas", 0, "replicas that are ready at the start")
	flags.IntVar(&s.MinReplicas, "min-replicas", 0, "the fewest replicas allowed")
	flags.IntVar(&s.MaxReplicas, "max-replicas", s.MaxReplicas, "the most replicas allowed")
	flags.DurationVar(&s.Until, "until", 0, "run at least this long (default: until the last request ends)")
	flags.StringSliceVar(&o.policies, "policy", nil, "the policies to compare (default: "+
		trigger.Alternatives(simulate.Policies(), "")+"; with --engine, "+
		trigger.Alternatives(simulate.EnginePolicies(), "")+")")
	flags.Float64Var(&s.KEDATarget, "keda-target", 0,
		"the keda policy's waiting plus running requests per replica (default: --concurrency; with --engine, 32)")
	flags.StringArrayVar(&o.cron, "cron", nil,
		"adds the cron policy, which is keda with a cron trigger: 8h50m-10h=7 keeps 7 replicas then on each day "+
			"of the replay, and 8h50m-10h=7/168h each week; repeat for more")
	flags.StringArrayVar(&o.keys, "set", nil, "a trigger key for inferscale, as key=value; repeat for more")
	flags.StringVarP(&o.output, "output", "o", "table", "table or json")
	flags.StringVar(&o.report, "report", "", "also write plots to this HTML file")
	flags.Float64Var(&s.Slowdown, "batch-slowdown", s.Slowdown,
		"how many times longer a request takes on a full pod than alone")
	flags.IntVar(&s.CacheTokens, "kv-cache-tokens", 0,
		"a pod's KV cache, which also turns the GPU memory signal on (default: no limit)")
	flags.DurationVar(&s.SampleInterval, "sample-interval", s.SampleInterval, "how often inferscale samples")
	flags.DurationVar(&s.RestartEvery, "restart-every", 0, "how often inferscale restarts from its saved state")
	flags.DurationVar(&s.PollingInterval, "polling-interval", s.PollingInterval,
		"the pollingInterval of inferscale's ScaledObject")
	flags.DurationVar(&s.HPAPeriod, "hpa-period", s.HPAPeriod, "how often the HPA acts")
}

func registerColumns(flags *pflag.FlagSet, columns *trace.Options) {
	flags.StringVar(&columns.ArrivalColumn, "arrival-column", "", "the column of arrival times, as dates or numbers")
	flags.StringVar(&columns.DateColumn, "date-column", "", "the column of dates, where arrivals are times of day")
	flags.StringVar(&columns.DurationColumn, "duration-column", "", "the column of run times, without waiting")
	flags.StringVar(&columns.StartColumn, "start-column", "", "the column of times at which requests began to run")
	flags.StringVar(&columns.EndColumn, "end-column", "", "the column of times at which they ended")
	flags.StringVar(&columns.InputTokensColumn, "input-tokens-column", "", "the column of prompt lengths")
	flags.StringVar(&columns.OutputTokensColumn, "output-tokens-column", "", "the column of generated lengths")
	flags.StringVar(&columns.ArrivalUnit, "arrival-unit", "",
		"ns, us, ms, s, min, h or d (default: from the column's name, else s)")
	flags.StringVar(&columns.DurationUnit, "duration-unit", "", "the same, for durations")
	flags.StringVar(&columns.DecimalMark, "decimal-mark", "", `"." or ",", where the file leaves it open`)
	flags.StringVar(&columns.DateOrder, "date-order", "", "dmy, mdy or ymd, where the file leaves it open")
	flags.StringVar(&columns.TimeZone, "time-zone", "", "such as Europe/Berlin, for dates with no zone (default: UTC)")
	flags.StringVar(&columns.TimeOfDay, "time-of-day", "",
		"for times with no date: one-day, or in-order to start a new day where the clock goes back")
	flags.StringVar(&columns.CountFrom, "count-from", "",
		"where the replay of numbers or times of day starts: zero (the default), or first for the first request")
}

func (o *simulateOptions) run(cmd *cobra.Command) error {
	// Mistakes in the flags are found before a long run starts.
	if err := o.readEngine(cmd.Flags()); err != nil {
		return err
	}
	for _, text := range o.cron {
		window, err := simulate.ParseCronWindow(text)
		if err != nil {
			return fmt.Errorf("--cron %q: %w", text, err)
		}
		o.settings.Cron = append(o.settings.Cron, window)
	}
	policies, err := o.parsePolicies()
	if err != nil {
		return err
	}
	targets, err := o.complete()
	if err != nil {
		return err
	}
	found, traceName, err := o.readTrace(cmd.InOrStdin())
	if err != nil {
		return err
	}
	if o.settings.Engine != nil {
		found.Assumptions = slices.DeleteFunc(found.Assumptions, trace.Assumption.IsOfDurations)
	}
	outcomes := make([]simulate.Outcome, len(targets))
	lastPrinted := time.Now()
	for i, settings := range targets {
		outcome := &outcomes[i]
		outcome.Replay = simulate.Replay{Requests: found.Requests, Assumptions: found.Assumptions, Settings: settings}
		for j, policy := range policies {
			label := fmt.Sprintf("%s (%d of %d)", policy, i*len(policies)+j+1, len(targets)*len(policies))
			outcome.Progress = progress(cmd.ErrOrStderr(), label, &lastPrinted)
			result, err := outcome.Run(cmd.Context(), policy)
			if err != nil {
				return err
			}
			outcome.Results = append(outcome.Results, result)
		}
	}
	if o.output == "json" {
		err = writeJSON(cmd.OutOrStdout(), jsonOf(outcomes))
	} else {
		err = simulate.WriteText(cmd.OutOrStdout(), traceName, outcomes)
	}
	if err != nil {
		return err
	}
	return o.writeReport(traceName, outcomes)
}

// readTrace also returns what the output calls the trace.
func (o *simulateOptions) readTrace(stdin io.Reader) (found trace.Trace, name string, err error) {
	usualPercent := debug.SetGCPercent(gcPercentWhileReading)
	defer debug.SetGCPercent(usualPercent)
	switch o.trace {
	case "":
		if o.settings.Engine != nil {
			return trace.Trace{Requests: simulate.BuiltInChat()}, "a synthetic day of chat", nil
		}
		return trace.Trace{Requests: simulate.BuiltIn()}, "a synthetic day", nil
	case "-":
		found, err = trace.Read(stdin, o.columns)
		return found, "standard input", err
	default:
		found, err = trace.ReadFile(o.trace, o.columns)
		return found, filepath.Base(o.trace), err
	}
}

func (o *simulateOptions) parsePolicies() ([]simulate.Policy, error) {
	if o.policies == nil {
		return o.settings.Policies(), nil
	}
	var policies []simulate.Policy
	for _, name := range o.policies {
		policy := simulate.Policy(strings.ToLower(strings.TrimSpace(name)))
		if err := o.settings.CheckPolicy(policy); err != nil {
			return nil, err
		}
		if !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	if len(policies) == 0 {
		return nil, fmt.Errorf("--policy is empty: choose from %s", trigger.Alternatives(o.settings.Policies(), ""))
	}
	return policies, nil
}

// complete checks the other flags, and returns the settings for each target, with --set applied.
func (o *simulateOptions) complete() ([]simulate.Settings, error) {
	o.output = strings.ToLower(o.output)
	if o.output != "table" && o.output != "json" {
		return nil, fmt.Errorf("--output %q: use table or json", o.output)
	}
	keys := map[string]string{}
	for _, pair := range o.keys {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, errors.New("--set takes key=value, such as --set queueTarget=5")
		}
		keys[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	targets, err := o.eachTarget(keys)
	return targets, errors.Join(o.checkReport(), err)
}

func (o *simulateOptions) checkReport() error {
	if o.report == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(o.report)); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	report, err := os.Stat(o.report)
	if err == nil && report.IsDir() {
		return fmt.Errorf("--report %q is a directory: name a file, such as out.html", o.report)
	}
	if input, err := os.Stat(o.trace); err == nil && os.SameFile(input, report) {
		return errors.New("--report would overwrite the trace: name another file")
	}
	return nil
}

func (o *simulateOptions) writeReport(traceName string, outcomes []simulate.Outcome) error {
	if o.report == "" {
		return nil
	}
	var page bytes.Buffer
	if err := simulate.WriteReport(&page, traceName, outcomes); err != nil {
		return err
	}
	return os.WriteFile(o.report, page.Bytes(), 0o644) //nolint:gosec // A report is made to be shared.
}

// progress prints a line whenever progressEvery has passed since last, which the runs of all policies share.
func progress(out io.Writer, label string, last *time.Time) func(done float64) {
	return func(done float64) {
		if time.Since(*last) >= progressEvery {
			*last = time.Now()
			fmt.Fprintf(out, "simulating %s: %.0f%%\n", label, 100*done)
		}
	}
}
