package workload

import (
	"context"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// cpuShortage is how late a timer fires in a process that lacks CPU. In one that has enough, it is milliseconds.
const cpuShortage = 500 * time.Millisecond

const waitingForKubernetes = "it is read once Kubernetes has answered"

type namedReader struct {
	name trigger.Source
	// where names the source in the report of a panic.
	where string
	// reader is nil until it is first needed, and again after a panic.
	reader source.Reader
}

func newNamedReader(name trigger.Source) namedReader {
	return namedReader{name: name, where: "the " + string(name) + " source"}
}

func (n *namedReader) close(journal *journal) {
	if n.reader != nil {
		_ = journal.contain(n.where, n.reader.Close) // It has been logged.
		n.reader = nil
	}
}

// closeSources leaves them to be opened again by the next read.
func (l *loop) closeSources() {
	for i := range l.readers {
		l.readers[i].close(&l.journal)
	}
}

// failSources stands in for a read that is not made.
func (l *loop) failSources(cause string) samples {
	found := make(samples, len(l.readers))
	for i, from := range l.readers {
		found[i].name = from.name
		found[i].fail(cause)
	}
	return found
}

// readSources reads side by side, so that a slow source uses up only its own time.
func (l *loop) readSources(ctx context.Context, request *source.Request) samples {
	// There can be no answer yet. After a restart, thousands of such reads would only delay the fleets.
	if request.Fleet.Pending && l.readers[0].reader == nil {
		return l.failSources(waitingForKubernetes)
	}
	found := make(samples, len(l.readers))
	ctx, cancel := context.WithTimeout(ctx, source.ReadTimeout)
	defer cancel()
	var others sync.WaitGroup
	for i := 1; i < len(l.readers); i++ {
		request := *request // This spares a trigger with one source the allocation.
		others.Go(func() { l.read(ctx, &l.readers[i], &request, &found[i]) })
	}
	l.read(ctx, &l.readers[0], request, &found[0])
	others.Wait()
	return found
}

func (l *loop) read(ctx context.Context, from *namedReader, request *source.Request, into *namedSample) {
	options, t := &l.registry.options, l.trigger
	started := time.Now()
	into.name = from.name
	bug := l.journal.contain(from.where, func() {
		if from.reader == nil {
			from.reader = options.Providers[from.name].Open(t.Namespace, l.config)
		}
		into.Sample = from.reader.Read(ctx, *request)
	})
	if bug != nil {
		// The panic may have left the reader's state half changed.
		from.close(&l.journal)
		into.fail(bug.Error())
	}
	if into.failed(l.config) && l.lackedCPU(time.Since(started)) {
		into.blameOurselves()
	}
	if options.OnRead != nil {
		options.OnRead(from.name, time.Since(started), into.failed(l.config))
	}
}

// lackedCPU reports whether a read that failed after so long may have been waiting for a core. One that shares a
// round trip with earlier reads runs out of time with those, before its own deadline.
func (l *loop) lackedCPU(took time.Duration) bool {
	return took >= source.ReadTimeout+cpuShortage || took >= cpuShortage && l.registry.pacer.throttle.isBehind.Load()
}
