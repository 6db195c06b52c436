package workload

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// Loops are spread over the interval in this many phases, which smooths the load.
	phases = 100
	// A phase gets this many loops before the next gets any. Each phase costs a wake-up and a round trip to
	// Redis, which would be most of what a few hundred triggers cost.
	phaseFill = 32
)

// pacer starts the loops' samples, a phase at a time.
type pacer struct {
	// ctx must end before stop is called.
	ctx      context.Context
	interval time.Duration
	// epoch is the origin of the phases.
	epoch time.Time
	// working counts the phases' goroutines and the samples'.
	working sync.WaitGroup
	// turn is held while samples are being started, and guards isStopped.
	turn      sync.Mutex
	isStopped bool
	throttle  throttle

	// mu guards the fields below. A phase's list is replaced and never changed, and is nil while no goroutine ticks for it.
	mu    sync.Mutex
	loops [phases][]*loop
	added int
}

// add takes the loop's first sample at once.
func (p *pacer) add(l *loop) {
	p.mu.Lock()
	defer p.mu.Unlock()
	phase := p.added / phaseFill % phases
	p.added++
	if p.loops[phase] == nil {
		p.working.Go(func() { p.keepTicking(phase) })
	}
	l.phase, p.loops[phase] = phase, append(slices.Clip(p.loops[phase]), l)
	l.running.Lock()
	p.working.Go(l.tick)
}

func (p *pacer) remove(l *loop) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loops[l.phase] = slices.DeleteFunc(slices.Clone(p.loops[l.phase]), func(other *loop) bool { return other == l })
}

func (p *pacer) loopsOf(phase int) []*loop {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.loops[phase]
}

// retire reports a phase that has no loops left. Its goroutine must then end, and the next loop starts another.
func (p *pacer) retire(phase int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.loops[phase]) == 0 {
		p.loops[phase] = nil
	}
	return p.loops[phase] == nil
}

func (p *pacer) keepTicking(phase int) {
	first := p.epoch.Add(p.interval * time.Duration(phase) / phases)
	for lastSampled := 0; !p.retire(phase); {
		// This skips the ticks that were missed.
		round := int((time.Since(first) + p.interval) / p.interval)
		due := first.Add(time.Duration(round) * p.interval)
		select {
		case <-time.After(time.Until(due)):
		case <-p.ctx.Done():
			return
		}
		samples := 0
		// Under the throttle, phases take rounds in turn. One that has missed its own takes the next.
		if stretch := p.throttle.stretch(); (round+phase)%stretch == 0 || round-lastSampled >= stretch {
			lastSampled, samples = round, p.start(p.loopsOf(phase)...)
		}
		p.throttle.note(time.Since(due), samples, p.interval)
	}
}

// start samples those of the loops that are neither resting nor still at their last sample. It returns
// once they have all got a core, so that thousands never queue for one.
func (p *pacer) start(loops ...*loop) (samples int) {
	p.turn.Lock()
	defer p.turn.Unlock()
	if p.isStopped {
		return 0
	}
	var started sync.WaitGroup
	uptime := time.Since(p.epoch)
	for _, l := range loops {
		if int64(uptime) < l.restsUntil.Load() || !l.running.TryLock() {
			continue
		}
		samples++
		started.Add(1)
		p.working.Go(func() {
			started.Done()
			l.tick()
		})
	}
	started.Wait()
	return samples
}

// stop waits for the samples in progress, and closes every loop. No loop may be added during it or after.
func (p *pacer) stop() {
	p.turn.Lock()
	p.isStopped = true
	p.turn.Unlock()
	p.working.Wait()
	for phase := range phases {
		for _, l := range p.loopsOf(phase) {
			l.running.Lock()
			l.stop()
			l.running.Unlock()
		}
	}
}
