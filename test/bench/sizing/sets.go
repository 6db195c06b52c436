package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/test/bench/internal/resample"
)

// heldOutSeed draws the scenarios that play no part in fitting. They are held out only while no constant is
// chosen by their results.
const heldOutSeed = 2000

// standard has nine traces, each with a short and a long cold start.
func (l *library) standard() (all []scenario) {
	for _, coldStart := range []float64{60, 240} {
		all = append(all,
			newScenario("genai", l.genai, 120+coldStart, coldStart, 0, 1, 0),
			newScenario("genai-x10", l.genaiTenfold, 120+coldStart, coldStart, 0, 1, 0).lasting(8*day),
			newScenario("conv", l.conv, 30, coldStart, 0, 4, 10),
			newScenario("code", l.code, 30, coldStart, 0, 2, 5),
			newScenario("mooncake", l.mooncake, 50, coldStart, 0, 4, 11),
			newScenario("conv-24h", l.convDay, 30, coldStart, 0, 4, 3),
			newScenario("step", l.step, 60+coldStart, coldStart, 0, 4, 3),
			newScenario("burst", l.burst, 300+coldStart, coldStart, 0, 1, 0).lasting(12*hour),
			newScenario("sparse", l.sparse, 1300+coldStart, coldStart, 0, 1, 0).lasting(7*day))
	}
	return all
}

// burstyDays has targets that no cold start fits in.
func (l *library) burstyDays() []scenario {
	return []scenario{
		newScenario("code-24h", looped(31, l.code, dayAndNight(0)), 20, 45, 0, 2, 2),
		newScenario("code-24h", looped(32, l.code, dayAndNight(0)), 30, 60, 0.2, 2, 2),
		newScenario("code-24h", looped(33, l.code, dayAndNight(0)), 45, 120, 0.3, 1, 3),
		newScenario("code-24h-evening", looped(34, l.code, dayAndNight(18)), 25, 90, 0.2, 4, 3),
		newScenario("code-24h-shuffled", shuffled(35, l.code, dayAndNight(0)), 30, 120, 0, 2, 2),
		newScenario("code-24h-shuffled", shuffled(36, l.code, dayAndNight(6)), 45, 45, 0.2, 2, 3),
	}
}

// usualMix is mostly short jobs, with a few of up to 20 minutes.
func usualMix(seed uint64, meanGap float64) []trace.Request {
	return mixedJobs(seed, meanGap, jobClass{0.85, 2, 40}, jobClass{0.1, 120, 300}, jobClass{0.05, 900, 1200})
}

// mixedLengths has targets from 1.25 times the longest job.
func mixedLengths() []scenario {
	return []scenario{
		newScenario("mixed", usualMix(41, 40), 1500, 180, 0, 1, 0),
		newScenario("mixed", usualMix(42, 40), 1800, 180, 0.2, 1, 0),
		newScenario("mixed", usualMix(43, 40), 1500, 60, 0.3, 1, 0),
		newScenario("mixed-busy", usualMix(44, 10), 1500, 180, 0.3, 1, 4),
		newScenario("mixed-two", mixedJobs(45, 10, jobClass{0.9, 3, 10}, jobClass{0.1, 200, 400}), 500, 45, 0.2, 1, 0),
		newScenario("mixed-rare", mixedJobs(46, 8, jobClass{0.98, 5, 30}, jobClass{0.02, 400, 600}), 750, 90, 0, 1, 0),
	}
}

// hoursADay has targets that a cold start fits in.
func hoursADay() []scenario {
	return []scenario{
		newScenario("hour-regular", hourADay(51, 120, 0, 100, 0), 180, 60, 0, 1, 0).lasting(7 * day),
		newScenario("hour-uneven", hourADay(52, 150, 0.5, 100, 0.03), 180, 60, 0, 1, 0).lasting(7 * day),
		newScenario("hour-busy", hourADay(53, 20, 1, 90, 0.1), 200, 60, 0.1, 1, 0).lasting(7 * day),
		newScenario("hour-short", hourADay(54, 10, 1, 20, 0.5), 120, 60, 0.2, 1, 0).lasting(7 * day),
	}
}

// surpriseSteps has a fivefold step in load, and a target that no cold start fits in.
func (l *library) surpriseSteps() []scenario {
	return []scenario{newScenario("surprise", l.step, 30, 60, 0, 4, 3), newScenario("surprise", l.step, 30, 240, 0, 4, 3)}
}

// drawn varies each standard scenario at random, and draws new bursty and mixed days.
func (l *library) drawn(seed uint64) (all []scenario) {
	random := seeded(seed)
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	whole := func(low, high float64) float64 { return math.Round(between(low, high)) }
	fresh := *l
	fresh.step, fresh.burst, fresh.sparse = steps(seed), batches(seed), sparseJobs(seed)
	for _, s := range fresh.standard() {
		coldStart, target := whole(s.coldStart/2, 1.5*s.coldStart), s.target
		if target > s.coldStart {
			target += coldStart - s.coldStart
		}
		// Up to four days, from a random start if the trace is longer, and thinned by up to a third.
		span := lengthOf(s.requests) + 1
		length := min(span, 4*day)
		from, kept, widen := between(0, span-length), between(0.67, 1), 1+random.IntN(2)
		requests := slices.DeleteFunc(hours(s.requests, from/hour, (from+length)/hour),
			func(trace.Request) bool { return random.Float64() > kept })
		name, _, _ := strings.Cut(s.name, "/")
		all = append(all, newScenario(name, requests, whole(0.95*target, 1.5*target), coldStart, between(0, 0.4),
			widen*s.concurrency, (s.initialReplicas+widen-1)/widen))
	}
	for i := range 6 {
		stretch := []func(uint64, []trace.Request, resample.Curve) []trace.Request{looped, shuffled}[i%2]
		requests := stretch(random.Uint64(), l.code, dayAndNight(between(-4, 4)))
		all = append(all,
			newScenario("code-24h", requests, whole(20, 45), whole(45, 120), between(0, 0.3), 1<<random.IntN(3), 3))
	}
	for range 6 {
		requests := usualMix(random.Uint64(), between(15, 60))
		all = append(all, newScenario("mixed", requests, whole(1500, 2000), whole(60, 240), between(0, 0.3), 1, 0))
	}
	for range 4 {
		longest, longShare := whole(120, 900), between(0.02, 0.2)
		short, long := jobClass{1 - longShare, 1, longest / between(10, 40)}, jobClass{longShare, longest / 2, longest}
		requests := mixedJobs(random.Uint64(), between(5, 40), short, long)
		target, coldStart := whole(1.25*longest, 1.6*longest), whole(0.05*longest, 0.2*longest)
		all = append(all, newScenario("mixed-two", requests, target, coldStart, between(0, 0.3), 1, 0))
	}
	for range 4 {
		length, coldStart := whole(30, 150), whole(30, 90)
		requests := hourADay(random.Uint64(), between(20, 150), between(0, 1), length, between(0, 0.1))
		target := 1.1*(length+coldStart) + whole(10, 40)
		all = append(all, newScenario("hour", requests, math.Round(target), coldStart, 0, 1, 0).lasting(7*day))
	}
	return all
}

// readCrossCheck reads an independent simulator's version of the standard scenarios, if the folder has it.
func readCrossCheck(folder string) (all []scenario, err error) {
	text, err := os.ReadFile(filepath.Join(folder, "scenarios.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var entries []struct {
		Name, Trace                                                           string
		LatencyTargetSeconds, ColdStartSeconds, ColdStartJitter, UntilSeconds float64
		Concurrency, InitialReplicas                                          int
		Reference                                                             map[string]simulate.Result
	}
	if err := json.Unmarshal(text, &entries); err != nil {
		return nil, fmt.Errorf("scenarios.json: %w", err)
	}
	for _, e := range entries {
		found, err := trace.ReadFile(filepath.Join(folder, e.Trace), trace.Options{})
		if err != nil {
			return nil, err
		}
		all = append(all, scenario{
			name: e.Name, requests: found.Requests, reference: e.Reference,
			target: e.LatencyTargetSeconds, coldStart: e.ColdStartSeconds, jitter: e.ColdStartJitter,
			until: e.UntilSeconds, concurrency: e.Concurrency, initialReplicas: e.InitialReplicas,
		})
	}
	return all, nil
}
