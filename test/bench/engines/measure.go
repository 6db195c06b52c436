package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/test/bench/internal/restarts"
)

// loadTestShare is how much of a load test's concurrency a careful user gives KEDA as its target.
const loadTestShare = 0.7

// outcome is a scenario's results.
type outcome struct {
	scenario
	ours simulate.Result
	// keda, llmd and restarted are run on reference scenarios, and reachable on unreachable ones.
	keda, llmd, restarted, reachable simulate.Result
	// cron is run where there is a schedule, and reactive, which has no forecast, on days.
	cron, reactive simulate.Result
}

// cost is replica-hours over those of the scenario's yardstick.
func (o outcome) cost() float64 {
	if o.Group == unreachable {
		return o.ours.GPUHours / o.reachable.GPUHours
	}
	return o.ours.GPUHours / o.TunedHours
}

// calledUnreachable returns when inferscale first said that a target cannot be met.
func (o outcome) calledUnreachable() (after time.Duration, called bool) {
	for _, warning := range o.ours.Warnings {
		if strings.Contains(warning.Text, "cannot be met") {
			return seconds(warning.FirstSeconds), true
		}
	}
	return 0, false
}

func measure(scenarios []scenario, group group, traces string) ([]outcome, error) {
	var outcomes []outcome
	for _, s := range scenarios {
		if s.Group != group {
			continue
		}
		requests, err := s.draw(traces)
		if err != nil {
			return nil, err
		}
		o, err := s.measure(requests)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func (s scenario) measure(requests []trace.Request) (o outcome, err error) {
	o.scenario = s
	if o.ours, err = s.run(requests, simulate.Inferscale, 0); err != nil {
		return o, err
	}
	if s.Group == unreachable {
		s.targets = s.Reachable
		o.reachable, err = s.run(requests, simulate.Inferscale, 0)
	}
	if s.Group == days {
		s.forecast = "off"
		o.reactive, err = s.run(requests, simulate.Inferscale, 0)
	}
	if s.Schedule != nil && err == nil {
		o.cron, err = s.runOnSchedule(requests)
	}
	if s.Group == reference {
		if o.keda, err = s.run(requests, simulate.KEDA, loadTestShare*s.LoadTest.Concurrency); err != nil {
			return o, err
		}
		if o.llmd, err = s.run(requests, simulate.LLMD, 0); err != nil {
			return o, err
		}
		s.RestartHours = restarts.Every.Hours()
		o.restarted, err = s.run(requests, simulate.Inferscale, 0)
	}
	return o, err
}

// runOnSchedule gives KEDA a cron trigger with the cheapest number of replicas that meets the goal.
func (s scenario) runOnSchedule(requests []trace.Request) (best simulate.Result, err error) {
	const fewest, most = 4, 7
	s.cron = make([]simulate.CronWindow, len(s.Schedule))
	for replicas := fewest; replicas <= most; replicas++ {
		for i, text := range s.Schedule {
			if s.cron[i], err = simulate.ParseCronWindow(text); err != nil {
				return best, err
			}
			s.cron[i].Replicas = replicas
		}
		result, err := s.run(requests, simulate.Cron, loadTestShare*s.LoadTest.Concurrency)
		if err != nil {
			return best, err
		}
		if best.Attainment < goal || result.Met() && result.GPUHours < best.GPUHours {
			best = result
		}
	}
	return best, nil
}

func printTable(group group, outcomes []outcome) error {
	fmt.Printf("%s: simulated replica-hours, and the share of requests that met the targets\n", group)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "scenario\tinferscale\t\tratio\t")
	switch group {
	case reference:
		fmt.Fprintln(table, "tuned\tkeda\t\tother simulator's\t\tllmd\t\t")
	case unreachable:
		fmt.Fprintln(table, "reachable\twarned after\t")
	case days:
		fmt.Fprintln(table, "tuned\tno forecast\t\tkeda with cron\t\t")
	default:
		fmt.Fprintln(table, "tuned\t")
	}
	for _, o := range outcomes {
		fmt.Fprintf(table, "%s\t%s%.3f\t", o.Name, cells(o.ours), o.cost())
		switch group {
		case reference:
			other := simulate.Result{GPUHours: o.LoadTest.Hours, Attainment: o.LoadTest.Attainment}
			fmt.Fprintf(table, "%.1f\t%s%s%s\n", o.TunedHours, cells(o.keda), cells(other), cells(o.llmd))
		case unreachable:
			warned := "never"
			if after, called := o.calledUnreachable(); called {
				warned = after.String()
			}
			fmt.Fprintf(table, "%.1f\t%s\t\n", o.reachable.GPUHours, warned)
		case days:
			fmt.Fprintf(table, "%.1f\t%s%s\n", o.TunedHours, cells(o.reactive), cells(o.cron))
		default:
			fmt.Fprintf(table, "%.1f\t\n", o.TunedHours)
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

func cells(r simulate.Result) string { return fmt.Sprintf("%.1f\t%s\t", r.GPUHours, r.Percent()) }
