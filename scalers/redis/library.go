package redis

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// libraries is where a value of redisLayout is registered.
func libraries() []*library {
	return []*library{listLibrary(), streamLibrary(), celeryLibrary(), bullMQLibrary(), rqLibrary()}
}

// libraryNamed takes the first for a name that the key's parser has refused.
func libraryNamed(name layoutName) *library {
	all := libraries()
	return all[max(slices.IndexFunc(all, func(l *library) bool { return l.name == name }), 0)]
}

// library is all that the rest of the package knows of one way to keep a queue in Redis.
type library struct {
	name layoutName
	// prefix is the default of redisKeyPrefix, for a library that puts a colon after it.
	prefix string
	// workKeys returns the keys of a queue's waiting and running work, without the prefix.
	workKeys func(s *settings, queue string) []string
	// keepsEmptyKeys means that those exist even while there is no work.
	keepsEmptyKeys bool
	// sharedKeys hold running work of all queues together.
	sharedKeys []string
	// names finds the keys that reveal the library's queues. Its prefix follows the trigger's.
	names search
	open  func(client tenant, config *trigger.Config) layout

	// program recognises the library's worker, and keyPatterns a key that is given as a queue's name. Each
	// pattern captures the prefix and the name.
	program     *setup.Program
	keyPatterns []*regexp.Regexp
}

// layout reads one trigger's keys. Work moves between keys while they are read, so a layout reads
// them in the order that work moves: an item may then count twice, but is never missed.
type layout interface {
	read(ctx context.Context, request *source.Request, out *reading) error
	// forget drops what earlier reads remembered, once Redis may have lost its data.
	forget()
	// wasEmptyAt stands for a read that would have found nothing, so that new jobs are not dated before it.
	wasEmptyAt(moment time.Time)
	close()
}

// reading is a sample in the making.
type reading struct {
	source.Sample
	footprint footprint
	// exists says, for each of the trigger's queues, whether anything in Redis shows it.
	exists []bool
	// hasUnwatchedWork means that work may come due in a key that the lookout does not watch.
	hasUnwatchedWork bool
}

func (r *reading) warn(warning string) {
	if warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
}

// lister is the layout of a library whose jobs all show in Redis. It only lists them.
type lister interface {
	list(ctx context.Context, request *source.Request, out *reading) ([]jobs.Queue, error)
}

// tracked is a lister with the tracker that makes sense of its listings.
type tracked struct {
	lister    lister
	newLister func() lister
	tracker   *jobs.Tracker
}

func track(rules *jobs.Rules, config *trigger.Config, newLister func() lister) layout {
	return &tracked{lister: newLister(), newLister: newLister, tracker: jobs.NewTracker(rules, &config.Scaling)}
}

func (t *tracked) read(ctx context.Context, request *source.Request, out *reading) error {
	queues, err := t.lister.list(ctx, request, out)
	if err != nil {
		return err
	}
	sample := t.tracker.Read(request, queues)
	sample.Queue.Status = out.Queue.Status
	sample.Warnings = append(sample.Warnings, out.Warnings...)
	out.Sample = sample
	return nil
}

func (t *tracked) forget() {
	t.lister = t.newLister()
	t.tracker.Forget()
}

func (t *tracked) wasEmptyAt(moment time.Time) { t.tracker.WasEmptyAt(moment) }
func (t *tracked) close()                      {}

// gapOf says why a round did not list all of the running jobs, or returns "".
func (t tenant) gapOf(r *round, running int) string {
	switch {
	case r.err != nil:
		return t.endpoint.explain(r.err)
	case running > maxEntries:
		return "there are too many running jobs to list"
	}
	return ""
}
