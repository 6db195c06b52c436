//go:build e2e

package scale

import (
	"context"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// probeEvery gives inferscale and the constant server 125 timed calls a second each.
	probeEvery = 4 * time.Millisecond
	// inspectEvery does not divide the sample interval, so ages are seen at every phase of it.
	inspectEvery = 23 * time.Millisecond
)

// observation is what a server under a steady load did in some time. Its times are 99th percentiles, in seconds.
type observation struct {
	cores, peakMiB          float64
	generatorCores          float64
	age, call, constantCall float64
	// answers has KEDA's reads and the timed calls.
	answers outcome
	// readsOnTime is KEDA's reads as a percentage of those that were due.
	readsOnTime float64
	// These are set only for a fleet.
	scrapes outcome
	wakes   wakeTimes
	// ownWrites is in writes a second.
	ownWrites float64
}

// observe measures a server that k operates. workloads are those that must be answered.
func observe(b *testing.B, scaler *rig.Scaler, k *keda, workloads []*workload, length time.Duration) observation {
	constant := startConstant(b)
	_, err := constant.answer(b.Context(), workloads[0])
	rig.Must(b, err)
	anyWorkload := func() *workload { return workloads[rand.IntN(len(workloads))] }

	k.reads.take()
	before, generatorBefore := usageOf(b, scaler.PID()), usageOf(b, os.Getpid())
	// The timed calls cost CPU themselves, so they wait until that has been measured.
	time.Sleep(length / 2)
	usedCores := usageOf(b, scaler.PID()).coresSince(before)
	measuring, stop := context.WithTimeout(b.Context(), length/2)
	defer stop()
	var (
		ages, calls, constantCalls []time.Duration
		probes                     int
		running                    sync.WaitGroup
	)
	timeCall := func(server *keda) time.Duration {
		w, sent := anyWorkload(), time.Now()
		_, err := server.answer(b.Context(), w)
		took := time.Since(sent)
		if server == k || err != nil {
			k.reads.add(w.blame(err))
			probes++
		}
		return took
	}
	// The two servers take turns, so both meet the same state of the machine.
	running.Go(func() {
		repeat(measuring, probeEvery, func() {
			if len(calls) == len(constantCalls) {
				calls = append(calls, timeCall(k))
			} else {
				constantCalls = append(constantCalls, timeCall(constant))
			}
		})
	})
	repeat(measuring, inspectEvery, func() {
		// A failure leaves no sample time, which counts as decades old.
		trigger, _ := k.inspect(b.Context(), anyWorkload())
		ages = append(ages, time.Since(trigger.GetSampleTime().AsTime()))
	})
	running.Wait()

	after, answers := usageOf(b, scaler.PID()), k.reads.take()
	readsDue := 0.0
	for _, w := range workloads {
		readsDue += after.at.Sub(before.at).Seconds() / w.readEvery().Seconds()
	}
	return observation{
		cores: usedCores, peakMiB: after.peakMiB,
		generatorCores: usageOf(b, os.Getpid()).coresSince(generatorBefore),
		age:            p99(ages), call: p99(calls), constantCall: p99(constantCalls),
		answers: answers, readsOnTime: 100 * float64(answers.made-probes) / readsDue,
	}
}

// reportService adds the targets that every steady load has. slowestCalls is the ratio of GetMetrics to a
// constant server that counts as a regression under this load.
func (o observation) reportService(s section, slowestCalls float64) {
	s.none("Failed or wrong answers", o.answers)
	s.atLeast("KEDA's reads made, of those due", o.readsOnTime, 95, percent)
	s.under("Snapshot age, p99", o.age, 2, seconds)
	s.aimAt("`GetMetrics` p99, over a constant server's", o.call/o.constantCall, 2, slowestCalls, times)
	s.figure("`GetMetrics` p99; a constant server's", "%.2f ms; %.2f ms", 1000*o.call, 1000*o.constantCall)
	s.figure("The load generator's CPU", "%.2f cores", o.generatorCores)
}
