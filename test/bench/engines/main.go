// Command engines replays LLM traffic on simulated model servers, and judges sizing by token targets. It fails
// on a regression, and names the goals that are missed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type options struct {
	only      string
	seed      uint64
	hindsight bool
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "the scenarios or groups to run, comma-separated, or obvious (default: all)")
	flag.Uint64Var(&o.seed, "seed", 0, "draw other requests, which the stored costs fit only to about 3%")
	flag.BoolVar(&o.hindsight, "hindsight", false, "search for each scenario's tunedHours, and judge nothing")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench-sizing:", err)
		os.Exit(1)
	}
}

func (o options) run() error {
	root := os.Getenv("INFERSCALE_TESTDATA")
	if root == "" {
		return errors.New("set INFERSCALE_TESTDATA to the folder that holds traces/public: see docs/design/llm-sizing.md")
	}
	traces := filepath.Join(root, "traces", "public")
	scenarios, err := o.choose()
	if err != nil {
		return err
	}
	if o.hindsight {
		return printHindsight(scenarios, traces)
	}

	var verdicts verdicts
	for _, group := range []group{reference, bent, variations, heldOut, unreachable, days} {
		outcomes, err := measure(scenarios, group, traces)
		if err != nil {
			return err
		}
		if len(outcomes) == 0 {
			continue
		}
		if err := printTable(group, outcomes); err != nil {
			return err
		}
		verdicts.judge(group, outcomes)
	}
	if o.only == "" || o.only == "obvious" {
		if err := verdicts.judgeObvious(); err != nil {
			return err
		}
	}
	// The limits are for whole groups, on their own requests.
	return verdicts.print(o.only == "" && o.seed == 0)
}

func (o options) choose() ([]scenario, error) {
	scenarios, err := readScenarios()
	if err != nil {
		return nil, err
	}
	const seedsPerDraw = 1000
	for i := range scenarios {
		scenarios[i].Seed += o.seed * seedsPerDraw
	}
	if o.only == "" {
		return scenarios, nil
	}
	names := strings.Split(o.only, ",")
	scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool {
		return !slices.Contains(names, s.Name) && !slices.Contains(names, string(s.Group))
	})
	if len(scenarios) == 0 && o.only != "obvious" {
		return nil, fmt.Errorf("-only %q names no scenario or group of scenarios.json", o.only)
	}
	return scenarios, nil
}
