// Command sizing replays the scenarios under INFERSCALE_TESTDATA and judges learned sizing against its
// targets. It fails if a required one is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/view/plot"
)

func main() {
	with := setup{keys: map[string]string{}}
	flag.DurationVar(&with.interval, "sample-interval", 0, "how often inferscale samples (default: as simulate does)")
	flag.Func("set", "a trigger key for inferscale, as key=value", func(pair string) error {
		key, value, _ := strings.Cut(pair, "=")
		with.keys[key] = value
		return nil
	})
	plotPath := flag.String("plot", "", "write the README's plot to this SVG file, and judge nothing")
	flag.Parse()
	if err := run(with, *plotPath); err != nil {
		fmt.Fprintln(os.Stderr, "bench-sizing:", err)
		os.Exit(1)
	}
}

func run(with setup, plotPath string) error {
	root := os.Getenv("INFERSCALE_TESTDATA")
	if root == "" {
		return errors.New("set INFERSCALE_TESTDATA to the folder that holds traces/: see docs/learned-sizing.md")
	}
	scenarios, traces, err := load(filepath.Join(root, "traces"))
	if err != nil {
		return err
	}
	if plotPath != "" {
		return writePlot(plotPath, traces)
	}
	reference, err := measure("Reference scenarios", scenarios, with, simulate.Policies())
	if err != nil {
		return err
	}
	few := []simulate.Policy{simulate.Inferscale, simulate.KEDA}
	surprises, err := measure("Surprise step", surpriseSteps(traces), with, few)
	if err != nil {
		return err
	}
	others, err := measure("Variations", variations(traces), with, few)
	if err != nil {
		return err
	}
	unseen, err := measure("Random draws", drawn(scenarios), with, few)
	if err != nil {
		return err
	}
	failure := judge(reference, surprises)
	summarize("variations", others)
	summarize("random draws", unseen)
	return failure
}

// outcome is a scenario's results.
type outcome struct {
	scenario
	by map[simulate.Policy]simulate.Result
}

func (o outcome) ours() simulate.Result { return o.by[simulate.Inferscale] }

func measure(title string, scenarios []scenario, with setup, policies []simulate.Policy) ([]outcome, error) {
	fmt.Printf("%s: simulated GPU-hours and share of requests within the target\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "scenario\ttarget\t")
	for _, policy := range policies {
		fmt.Fprintf(table, "%s\t\t", policy)
	}
	if slices.ContainsFunc(scenarios, func(s scenario) bool { return s.Reference != nil }) {
		fmt.Fprint(table, "bestTuned\tratio\t")
	}
	var outcomes []outcome
	for _, s := range scenarios {
		replay, err := s.replay(with)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		o := outcome{s, map[simulate.Policy]simulate.Result{}}
		fmt.Fprintf(table, "\n%s\t%gs\t", s.Name, s.LatencyTargetSeconds)
		for _, policy := range policies {
			if o.by[policy], err = replay.Run(context.Background(), policy); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Name, err)
			}
			fmt.Fprintf(table, "%.1f\t%s\t", o.by[policy].GPUHours, o.by[policy].Percent())
		}
		if best, ok := s.Reference["bestTuned"]; ok {
			fmt.Fprintf(table, "%.1f\t%.3f\t", best.GPUHours, o.ours().GPUHours/best.GPUHours)
		}
		outcomes = append(outcomes, o)
	}
	fmt.Fprint(table, "\n\n")
	return outcomes, table.Flush()
}

func judge(reference, surprises []outcome) error {
	var failure error
	target := func(required, met bool, format string, args ...any) {
		verdict := "met"
		switch {
		case !met && required:
			verdict, failure = "MISSED", errors.New("a required target was missed")
		case !met:
			verdict = "not yet"
		}
		fmt.Printf("%-8s %s\n", verdict, fmt.Sprintf(format, args...))
	}
	for _, policy := range []simulate.Policy{simulate.KEDA, simulate.Static} {
		worst := 0.0
		for _, o := range reference {
			worst = max(worst, math.Abs(o.by[policy].GPUHours/o.Reference[string(policy)].GPUHours-1))
		}
		target(true, worst <= 0.05, "%s within 5%% of the reference in each scenario: at worst %.1f%% off", policy, 100*worst)
	}
	met, lowest := attainment(reference)
	target(true, met == len(reference), "99%% within the target in every scenario: %d of %d, lowest %s", met, len(reference), lowest.Percent())

	ratio := geometricMean(reference, overKEDA)
	target(true, ratio <= 0.6, "GPU-hours at most 0.60 of default KEDA's: %.3f", ratio)
	ratio = geometricMean(reference, func(o outcome) float64 { return o.ours().IdleGPUHours / o.by[simulate.CPU].IdleGPUHours })
	target(true, ratio <= 0.3, "idle GPU-hours at least 70%% below CPU scaling's: %.1f%% below", 100*(1-ratio))
	ratio = geometricMean(reference, func(o outcome) float64 { return o.ours().GPUHours / o.Reference["bestTuned"].GPUHours })
	for i, limit := range []float64{1.15, 1.05, 1} {
		target(i == 0, ratio <= limit, "GPU-hours at most %.2f of bestTuned: %.3f", limit, ratio)
	}
	for _, o := range surprises {
		ours, keda := o.ours(), o.by[simulate.KEDA]
		target(true, ours.GPUHours <= keda.GPUHours && ours.Attainment >= keda.Attainment-0.01,
			"%s no dearer than KEDA, and at most a point below it: %.1f at %s against %.1f at %s",
			o.Name, ours.GPUHours, ours.Percent(), keda.GPUHours, keda.Percent())
	}
	return failure
}

func overKEDA(o outcome) float64 { return o.ours().GPUHours / o.by[simulate.KEDA].GPUHours }

// summarize sets no target, since some of these scenarios ask what no autoscaler could deliver.
func summarize(name string, outcomes []outcome) {
	met, lowest := attainment(outcomes)
	kedaMet := 0
	for _, o := range outcomes {
		if o.by[simulate.KEDA].Met() {
			kedaMet++
		}
	}
	fmt.Printf("%s: 99%% within the target in %d of %d (KEDA: %d), lowest %s, on %.3f of KEDA's GPU-hours\n",
		name, met, len(outcomes), kedaMet, lowest.Percent(), geometricMean(outcomes, overKEDA))
}

func attainment(outcomes []outcome) (met int, lowest simulate.Result) {
	for i, o := range outcomes {
		if o.ours().Met() {
			met++
		}
		if i == 0 || o.ours().Attainment < lowest.Attainment {
			lowest = o.ours()
		}
	}
	return met, lowest
}

func geometricMean(outcomes []outcome, ratio func(outcome) float64) float64 {
	sum := 0.0
	for _, o := range outcomes {
		sum += math.Log(ratio(o))
	}
	return math.Exp(sum / float64(len(outcomes)))
}

// writePlot draws the whole of the genai/60 scenario, so that no flattering part is picked.
func writePlot(path string, traces library) error {
	replay, err := vary("genai", traces["genai.csv.gz"], 180, 60, 0, 1, 0).replay(setup{})
	if err != nil {
		return err
	}
	var charts []plot.Chart
	most := 0.0
	for i, policy := range []simulate.Policy{simulate.KEDA, simulate.Inferscale} {
		result, err := replay.Run(context.Background(), policy)
		if err != nil {
			return err
		}
		for _, interval := range result.Timeline {
			most = max(most, interval.Replicas)
		}
		name := []string{"KEDA's defaults", "inferscale"}[i]
		charts = append(charts, result.ReplicaChart(
			fmt.Sprintf("%s: %.0f simulated GPU-hours, %s within 180 s", name, result.GPUHours, result.Percent()), math.Ceil(most)))
	}
	return os.WriteFile(path, []byte(plot.Document("GPUs paid for and busy over 23 days of image jobs, simulated", charts...)), 0o644)
}
