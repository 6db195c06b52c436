package workload

import (
	"context"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

type namedReader struct {
	name trigger.Source
	// reader is nil until it is first needed, and again after a panic.
	reader source.Reader
}

func (n *namedReader) close(journal *journal) {
	if n.reader != nil {
		journal.contain("the "+string(n.name)+" source", n.reader.Close)
		n.reader = nil
	}
}

// readSources reads side by side, so that a slow source uses up only its own time.
func (l *loop) readSources(ctx context.Context, request source.Request) samples {
	if l.readers == nil {
		for _, name := range l.Config.Sources() {
			l.readers = append(l.readers, namedReader{name: name})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, source.ReadTimeout)
	defer cancel()
	found := make(samples, len(l.readers))
	var others sync.WaitGroup
	for i := 1; i < len(l.readers); i++ {
		others.Go(func() { l.read(ctx, &l.readers[i], request, &found[i]) })
	}
	l.read(ctx, &l.readers[0], request, &found[0])
	others.Wait()
	return found
}

func (l *loop) read(ctx context.Context, n *namedReader, request source.Request, found *namedSample) {
	options := &l.registry.options
	started := time.Now()
	found.name = n.name
	fault := l.journal.contain("the "+string(n.name)+" source", func() {
		if n.reader == nil {
			n.reader = options.Providers[n.name].Open(l.Namespace, l.Config)
		}
		found.Sample = n.reader.Read(ctx, request)
	})
	if fault != "" {
		// The panic may have left the reader's state half changed.
		n.close(&l.journal)
		found.Sample = source.Failure("%s", fault)
	}
	if options.OnRead != nil {
		c := l.Config
		options.OnRead(n.name, time.Since(started),
			c.QueueFrom(n.name) && found.Queue.State == signal.Unknown ||
				c.LatencySource == n.name && found.Latency.State == signal.Unknown ||
				c.MemorySource == n.name && found.Memory.State == signal.Unknown)
	}
}
