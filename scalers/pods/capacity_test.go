//go:build unix

package pods

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/servers/engines"
	"github.com/inferscale/inferscale/internal/testkit/llamatest"
)

const (
	capacitySlots = 16
	// A flood is timed once its requests no longer move in step.
	floodWarmUp, floodLength = 5 * time.Second, 20 * time.Second
	halfLoadLength           = time.Minute
	// These are the default interval and window, at a twentieth.
	capacityInterval, capacityWindow = 250 * time.Millisecond, 3 * time.Second
)

// BenchmarkCapacityOfRealLlama sets the load at which a server saturates beside the one that follows from its
// counters at half that load. It needs an idle machine, and floods the server twice to show how steady that was.
func BenchmarkCapacityOfRealLlama(b *testing.B) {
	model := filepath.Join(b.TempDir(), "wide.gguf")
	llamatest.WriteWideModel(b, model, 1024)
	for _, m := range []mix{{prompt: 128, output: 16}, {prompt: 16, output: 64}} {
		b.Run(fmt.Sprintf("prompt=%d,output=%d", m.prompt, m.output), func(b *testing.B) {
			server := startLlama(b, "--model", model, "--parallel", strconv.Itoa(capacitySlots),
				"--ctx-size", "8192", "--cache-ram", "0")
			before := server.saturate(m)
			found := server.learnUnder(m, before/2)
			after := server.saturate(m)

			// On a full server a request takes the time of its tokens, and its part of each step that it is in.
			request := found.Load.Request
			estimated := 1 / (found.Prices.Of(request) + found.Prices.Step*request.Output/capacitySlots)
			b.ReportMetric(before, "flood1-requests/s")
			b.ReportMetric(after, "flood2-requests/s")
			b.ReportMetric(estimated, "estimated-requests/s")
			b.ReportMetric(100*(2*estimated/(before+after)-1), "error-%")
		})
	}
}

// vary returns a request of between half and one and a half times the mix's lengths.
func (m mix) vary(random *rand.Rand) mix {
	return mix{m.prompt/2 + random.IntN(m.prompt+1), m.output/2 + random.IntN(m.output+1)}
}

// saturate returns the requests a second that the server finishes while some always wait.
func (l llama) saturate(m mix) float64 {
	var clients sync.WaitGroup
	var finished atomic.Int64
	flooding, stop := context.WithCancel(l.t.Context())
	for client := range uint64(capacitySlots * 3 / 2) {
		random := rand.New(rand.NewPCG(1, client))
		clients.Go(func() {
			for flooding.Err() == nil && l.mustServe(m.vary(random)) {
				finished.Add(1)
			}
		})
	}
	time.Sleep(floodWarmUp)
	warm := finished.Load()
	time.Sleep(floodLength)
	timed := finished.Load() - warm
	stop()
	clients.Wait()
	return float64(timed) / floodLength.Seconds()
}

func (l llama) mustServe(m mix) (served bool) {
	err := l.serve(l.t.Context(), m)
	if err != nil {
		l.t.Error(err)
	}
	return err == nil
}

// learnUnder sends requests at random moments, and returns what the policy makes of the source's readings.
func (l llama) learnUnder(m mix, perSecond float64) (found engines.Estimate) {
	config := l.engineTrigger()
	w := l.open(config, capacityInterval)
	scaling := config.Scaling
	scaling.Latency.Window = capacityWindow
	began := time.Now()
	end := began.Add(halfLoadLength)
	var state engines.State
	var clients sync.WaitGroup
	var finished atomic.Int64
	clients.Go(func() {
		random := rand.New(rand.NewPCG(2, 0))
		for next := time.Now(); next.Before(end); {
			time.Sleep(time.Until(next))
			request := m.vary(random)
			clients.Go(func() {
				l.mustServe(request)
				finished.Add(1)
			})
			next = next.Add(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second)))
		}
	})
	for ticks := time.Tick(capacityInterval); time.Now().Before(end); <-ticks {
		reading := w.read().Engines
		if len(reading.Pods) > 0 && reading.Pods[0].Elapsed > 0 {
			// llama.cpp counts no requests, so the client's count stands in.
			reading.Pods[0].Completed = float64(finished.Swap(0))
		}
		found = state.Update(&engines.Sample{
			Engines: reading, Config: &scaling, Clock: time.Since(began), SinceLast: capacityInterval, Serving: 1,
		})
	}
	clients.Wait()
	return found
}
