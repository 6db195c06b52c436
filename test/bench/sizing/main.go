// Command sizing judges learned sizing for queue workers against its targets, on scenarios that it makes
// from the public traces under INFERSCALE_TESTDATA. It fails on a regression, and names the goals that are missed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/simulate"
)

type options struct {
	with           setup
	plotPath, only string
	search         bool
	fitRounds      int
}

func main() {
	o := options{with: setup{keys: map[string]string{}}}
	flag.DurationVar(&o.with.interval, "sample-interval", 0, "how often inferscale samples (default: as simulate does)")
	flag.Func("set", "a trigger key for inferscale, as key=value", func(pair string) error {
		key, value, _ := strings.Cut(pair, "=")
		o.with.keys[key] = value
		return nil
	})
	flag.StringVar(&o.only, "only", "", "run only these sets, separated by commas, such as standard,sweeps")
	flag.BoolVar(&o.search, "search", false, "search for the best baselines again, and rewrite "+hindsightPath)
	flag.IntVar(&o.fitRounds, "fit", 0, "fit the rule's constants for this many rounds, and judge nothing")
	flag.StringVar(&o.plotPath, "plot", "", "write the README's plot to this SVG file, and judge nothing")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench-sizing:", err)
		os.Exit(1)
	}
}

// scenarioSet is scenarios that are judged together.
type scenarioSet struct {
	name, title   string
	scenarios     []scenario
	moreBaselines []simulate.Policy
}

// The names of the sets.
const (
	standardSet   = "standard"
	crossCheckSet = "cross-check"
	burstySet     = "bursty"
	mixedSet      = "mixed"
	hourSet       = "hour"
	surpriseSet   = "surprise"
	variationsSet = "variations"
	heldOutSet    = "held-out"
	celerySet     = "celery"
	sweepsSet     = "sweeps"
	daysSet       = "days"
)

func (l *library) sets(crossCheck []scenario) []scenarioSet {
	return []scenarioSet{
		{standardSet, "Standard scenarios", l.standard(), []simulate.Policy{simulate.CPU, simulate.Static}},
		{crossCheckSet, "An independent simulator's draws of them", crossCheck, []simulate.Policy{simulate.Static}},
		{burstySet, "Bursty days", l.burstyDays(), nil},
		{mixedSet, "Mixed job lengths", mixedLengths(), nil},
		{hourSet, "An hour of work a day", hoursADay(), nil},
		{surpriseSet, "Surprise steps", l.surpriseSteps(), nil},
		{variationsSet, "Variations", l.variations(), nil},
		{heldOutSet, "Held-out draws", l.drawn(heldOutSeed), []simulate.Policy{restarted}},
		{celerySet, "The held-out draws, as default Celery shows them", l.drawn(heldOutSeed), nil},
	}
}

func (o options) run() error {
	root := os.Getenv("INFERSCALE_TESTDATA")
	if root == "" {
		return errors.New("set INFERSCALE_TESTDATA to the folder that holds traces/: see docs/design/queue-sizing.md")
	}
	if o.search && o.only != "" {
		return errors.New("-search rewrites the baselines of every set: leave out -only")
	}
	l, err := readLibrary(filepath.Join(root, "traces", "public"))
	if err != nil {
		return err
	}
	saved, err := loadHindsight(o.search)
	if err != nil {
		return err
	}
	b := bench{o.with, saved}
	switch {
	case o.plotPath != "":
		return writePlot(o.plotPath, l)
	case o.fitRounds > 0:
		return b.fit(l, o.fitRounds)
	}
	crossCheck, err := readCrossCheck(filepath.Join(root, "traces", "scenarios"))
	if err != nil {
		return err
	}
	return o.judge(b, l, l.sets(crossCheck))
}

func (o options) judge(b bench, l *library, sets []scenarioSet) error {
	isWanted := func(name string) bool { return o.only == "" || slices.Contains(strings.Split(o.only, ","), name) }
	v, names := verdicts{results: map[string]outcomes{}}, []string{sweepsSet, daysSet}
	var err error
	for _, set := range sets {
		names = append(names, set.name)
		if len(set.scenarios) > 0 && isWanted(set.name) && err == nil {
			v.results[set.name], err = b.measure(set)
		}
	}
	if isWanted(sweepsSet) && err == nil {
		v.sweeps, err = b.sweep(l)
	}
	var days []dayOutcome
	if isWanted(daysSet) && err == nil {
		days, err = b.measureDays(l.days())
	}
	if o.search && err == nil {
		err = b.hindsight.save()
	}
	switch {
	case err != nil:
		return err
	case len(v.results)+len(v.sweeps)+len(days) == 0:
		return fmt.Errorf("-only %s: choose from %s", o.only, strings.Join(names, ", "))
	}
	v.summarize(sets)
	if days != nil {
		err = v.judgeDays(b, days)
	}
	return errors.Join(err, v.judge())
}
