package redis

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/celery"
)

const (
	layoutCelery layoutName = "celery"

	unreadableWarning = "Celery's unacked hash has entries that are too large or not Celery's, so they count for " +
		"every queue: keep payloads under 16 MiB, and check redisKeyPrefix"
	celeryRemedy = "a live worker restores a dead one's tasks only after visibility_timeout (1h by default), so lower " +
		"it to just above the longest task, and let workers finish within terminationGracePeriodSeconds"
)

var celeryOnRedis = celery.Broker{
	KeyPrefix: "redis", NamesTasks: true,
	AcksLate: ", with a visibility_timeout above the longest task", Rights: "grant +subscribe and &*celeryev*",
	Stranded: func(queues string, count int, oldest time.Duration) string {
		return jobs.AbandonedWarning(queues, count, oldest, celeryRemedy)
	},
}

func celeryLibrary() *library {
	return &library{
		name: layoutCelery, names: celeryBindings, program: celery.Program, open: openCelery,
		workKeys: priorityLists, sharedKeys: []string{"unacked"},
	}
}

// celeryBindings describes the keys that kombu keeps for each exchange, which by default is named as its queue.
var celeryBindings = search{prefix: "_kombu.binding.", keyType: "set"}

func priorityLists(s *settings, queue string) (keys []string) {
	for _, step := range s.PrioritySteps {
		if step == 0 {
			keys = append(keys, queue)
		} else {
			keys = append(keys, queue+s.PrioritySeparator+strconv.Itoa(step))
		}
	}
	return keys
}

// celeryQueues reads the keys of kombu's Redis transport.
type celeryQueues struct {
	client        tenant
	broker        *celeryBroker
	releaseBroker func()
	names         []string
	// lists holds the priority lists of the first queue, then those of the second, and so on.
	lists []celeryList
	join  *celery.Join

	losses   celeryLosses
	progress jobs.Progress
	// wasBusy means that a task was running at the previous read.
	wasBusy bool
}

func openCelery(client tenant, config *trigger.Config) layout {
	settings := settingsOf(config)
	naming := celeryNaming{prefix: settings.KeyPrefix, separator: settings.PrioritySeparator}
	l := &celeryQueues{client: client, names: settings.Queues}
	l.losses.declared = make([]bool, len(settings.Queues))
	l.broker, l.releaseBroker = client.brokers.Acquire(naming, func() *celeryBroker {
		return newCeleryBroker(client.server, naming)
	})
	l.join = celery.NewJoin(&celeryOnRedis, &l.broker.heartbeats.roster, settings.WorkerPrefix, &config.Scaling)
	for _, name := range l.names {
		for _, key := range priorityLists(settings, name) {
			l.lists = append(l.lists, celeryList{key: naming.prefix + key})
		}
	}
	return l
}

func (l *celeryQueues) forget() {
	l.progress, l.losses.hashVanished = jobs.Progress{}, false
	l.join.Forget()
	for i := range l.lists {
		l.lists[i].reset()
	}
}

func (l *celeryQueues) wasEmptyAt(moment time.Time) { l.join.WasEmptyAt(moment) }

func (l *celeryQueues) close() {
	l.join.Close()
	l.releaseBroker()
}

func (l *celeryQueues) read(ctx context.Context, request *source.Request, out *reading) error {
	l.broker.heartbeats.listen()
	held := celery.Holdings{
		Queues: strings.Join(l.names, ","), ReadAt: time.Now(),
		HasOnlyOurQueues: func(listedAfter time.Time) bool { return l.hasOnlyOurQueues(ctx, listedAfter) },
	}
	lengths, unacked, err := l.count(ctx)
	if err != nil {
		return err
	}
	inHash := unacked.addTo(&held, l.names, request)
	if err := l.addFootprint(ctx, lengths, inHash, unacked, out); err != nil {
		return err
	}
	total := l.losses.listed + inHash
	tags := slices.Clone(unacked.unreadable)
	for _, task := range held.Held {
		tags = append(tags, task.Tag)
	}
	held.Left = l.progress.Advance(tags, total)
	if held.IsPartial {
		l.progress, held.Left = jobs.Progress{}, 0
	}
	l.addListed(ctx, request, lengths, &held)

	out.Sample = l.join.Read(request, held)
	l.wasBusy = out.Queue.Running > 0
	if held.IsPartial {
		out.Queue.Status = signal.Incomplete("not all of Celery's unacknowledged tasks have been read (at most %d due "+
			"tasks of a trigger are, among %d in all): lower worker_prefetch_multiplier, or give this workload "+
			"a database of its own", maxEntries, maxUnacked)
	}
	if len(unacked.unreadable) > 0 {
		out.warn(unreadableWarning)
	}
	for i, isDeclared := range l.losses.declared {
		out.exists[i] = total > 0 || isDeclared
	}
	return nil
}

// count reads the lengths of the lists, and then the unacked hash.
func (l *celeryQueues) count(ctx context.Context) (lengths []int, unacked *unackedTasks, err error) {
	r := l.client.newRound()
	asked := make([]*goredis.IntCmd, len(l.lists))
	for i := range l.lists {
		asked[i] = r.LLen(ctx, l.lists[i].key)
	}
	bindings := make([]*goredis.IntCmd, len(l.names))
	for i, name := range l.names {
		if !l.losses.declared[i] {
			bindings[i] = r.Exists(ctx, l.broker.bindings.prefix+name)
		}
	}
	unacked, err = l.broker.batches.submit(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	lengths = make([]int, len(asked))
	for i, length := range asked {
		lengths[i] = r.count(length)
	}
	for i, binding := range bindings {
		if binding != nil && binding.Val() > 0 {
			l.losses.declared[i] = true
		}
	}
	return lengths, unacked, r.err
}

// addTo adds the tasks of these queues, and those whose queue is not known. It returns their number, with the
// ones that a worker holds until their ETA.
func (u *unackedTasks) addTo(held *celery.Holdings, queues []string, request *source.Request) (all int) {
	now, horizon := request.Now.UnixMilli(), request.Now.Add(request.StartupTime).UnixMilli()
	for _, queue := range queues {
		all += len(u.byQueue[queue])
		for _, task := range u.byQueue[queue] {
			if task.Due <= now {
				held.Held = append(held.Held, task)
			} else if task.Due <= horizon {
				held.Upcoming++
			}
		}
	}
	held.IsPartial = !u.complete || len(held.Held) > maxEntries
	held.Held = held.Held[:min(len(held.Held), maxEntries)]
	slices.SortFunc(held.Held, func(a, b celery.Task) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Delivered, b.Delivered), cmp.Compare(a.Tag, b.Tag))
	})
	held.Unacked, held.UnackedInAll = len(held.Held)+len(u.unreadable), u.due
	return all + len(u.unreadable)
}

// addListed sorts the listed tasks by their ETA. Those that have one stay listed only while no worker runs, so a
// busy queue's payloads are never read.
func (l *celeryQueues) addListed(ctx context.Context, request *source.Request, lengths []int, held *celery.Holdings) {
	for i := range l.lists {
		list := &l.lists[i]
		if l.wasBusy || held.Left > 0 {
			list.reset()
		} else {
			list.refresh(ctx, l.client, lengths[i])
		}
		notDue := list.dueAfter(request.Now)
		due := lengths[i] - notDue
		held.Unordered = held.Unordered || due > 0 && held.Waiting > 0
		held.Waiting += due
		held.Next = cmp.Or(held.Next, list.first)
		held.Upcoming += notDue - list.dueAfter(request.Now.Add(request.StartupTime))
	}
	if held.Unordered {
		held.Next = ""
	}
}

func (l *celeryQueues) hasOnlyOurQueues(ctx context.Context, listedAfter time.Time) bool {
	declared, _ := l.client.queueNames(ctx, l.broker.bindings, listedAfter)
	isForeign := func(queue string) bool { return !slices.Contains(l.names, queue) }
	return len(declared) > 0 && !slices.ContainsFunc(declared, isForeign)
}
