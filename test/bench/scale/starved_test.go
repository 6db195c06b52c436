//go:build e2e

package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// A CPU limit stops a container for the rest of each period once it has used its quota. Signals do the same
	// here, where no cgroup may be at hand. On two cores, this is a limit of 0.4 at most.
	quotaPeriod, quota = 100 * time.Millisecond, 20 * time.Millisecond
	starvedDuration    = time.Minute
)

// starve gives inferscale far less CPU than the fleet takes.
func (f *fleet) starve(s section) {
	length := cmp.Or(*duration, starvedDuration)
	progress("starving inferscale for %s", length)
	ctx, stop := context.WithTimeout(f.b.Context(), length)
	defer stop()
	pid, before := f.scaler.PID(), usageOf(f.b, f.scaler.PID())
	var limiting sync.WaitGroup
	limiting.Go(func() {
		repeat(ctx, quotaPeriod, func() {
			time.Sleep(quota)
			// A process that has gone fails the checks below.
			_ = syscall.Kill(pid, syscall.SIGSTOP)
			time.Sleep(quotaPeriod - quota)
			_ = syscall.Kill(pid, syscall.SIGCONT)
		})
	})

	var (
		blames tally
		faults int
		ages   []time.Duration
		isSaid bool
	)
	namesCPU := func(warning string) bool { return strings.Contains(warning, "short of CPU") }
	repeat(ctx, inspectEvery, func() {
		w := f.workloads[rand.IntN(len(f.workloads))]
		trigger, err := f.keda.inspect(f.b.Context(), w)
		if fault := trigger.GetDecision().GetFault(); fault != "" {
			faults++
			if !namesCPU(fault) {
				err = errors.New(fault)
			}
		}
		blames.add(w.blame(err))
		ages = append(ages, time.Since(trigger.GetSampleTime().AsTime()))
		isSaid = slices.ContainsFunc(trigger.GetDecision().GetWarnings(), namesCPU)
	})
	limiting.Wait()

	s.none("Samples that blame something else", blames.take())
	s.atMost("Samples without an answer", 100*float64(faults)/float64(len(ages)), 15, percent)
	s.target("It says that it is short of CPU", fmt.Sprint(isSaid), "true", isSaid)
	s.figure("CPU; snapshot age, p99", "%.2f cores; %.1f s", usageOf(f.b, pid).coresSince(before), p99(ages))
}
