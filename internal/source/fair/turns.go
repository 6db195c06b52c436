package fair

import (
	"context"
	"sync"
)

// Priority orders the work of one namespace by how likely it is to end soon.
type Priority uint8

const (
	// Proven work ended in time when it was last done.
	Proven Priority = iota
	// Untried work is done for the first time.
	Untried
	// Failing work timed out when it was last done.
	Failing
	priorities
)

// Turns bounds how much work runs at once. A turn that comes free goes to the waiting namespace that
// has the fewest, and of those to the one whose last turn is longest ago. Within a namespace, a quarter
// of the turns is kept for Proven work.
type Turns struct {
	limits Limits
	// The errors are made once, since thousands of waiting members may each ask for one at every read.
	errNamespace, errInAll, errUnproven error

	// mu guards the fields below.
	mu      sync.Mutex
	running int
	// started counts the turns ever given.
	started uint64
	// lines has the namespaces that run or wait, and blocked those that wait.
	lines   map[string]*line
	blocked map[*line]struct{}
}

// line is one namespace's work.
type line struct {
	namespace string
	// unproven is the part of running that is Untried or Failing.
	running, unproven int
	waiting           [priorities][]func()
	// lastTurn is the number of the namespace's latest turn.
	lastTurn uint64
}

func (l *line) goesBefore(other *line) bool {
	return l.running < other.running || l.running == other.running && l.lastTurn < other.lastTurn
}

// NewTurns returns turns that are all free.
func NewTurns(limits Limits) *Turns {
	t := &Turns{limits: limits, lines: make(map[string]*line), blocked: make(map[*line]struct{})}
	t.errNamespace = limits.reached("this namespace", limits.PerNamespace, limits.NamespaceFix)
	t.errInAll = limits.reached("inferscale", limits.InAll, limits.InAllFix)
	limits.What += " that are new or have timed out"
	t.errUnproven = limits.reached("this namespace", t.maxUnproven(), limits.NamespaceFix)
	return t
}

// Go runs work in a goroutine of its own once its turn comes. Until then it costs no goroutine.
func (t *Turns) Go(namespace string, priority Priority, work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[namespace]
	if l == nil {
		l = &line{namespace: namespace}
		t.lines[namespace] = l
	}
	l.waiting[priority] = append(l.waiting[priority], work)
	t.blocked[l] = struct{}{}
	t.dispatch()
}

// Wait returns once the caller has a turn, which it must release. If ctx ends first, the error names
// the limit that kept it waiting.
func (t *Turns) Wait(ctx context.Context, namespace string, priority Priority) (release func(), err error) {
	granted, released := make(chan struct{}), make(chan struct{})
	t.Go(namespace, priority, func() {
		select {
		case granted <- struct{}{}:
			<-released
		case <-ctx.Done():
		}
	})
	select {
	case <-granted:
		return sync.OnceFunc(func() { close(released) }), nil
	case <-ctx.Done():
		if limit := t.Limit(namespace); limit != nil {
			return nil, limit
		}
		return nil, ctx.Err()
	}
}

// Limit returns a *LimitError while some of the namespace's work is waiting, and otherwise nil.
func (t *Turns) Limit(namespace string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[namespace]
	if _, waits := t.blocked[l]; !waits {
		return nil
	}
	switch {
	case l.running >= t.limits.PerNamespace:
		return t.errNamespace
	case !t.limits.allow(l.running+1, t.running+1):
		return t.errInAll
	}
	return t.errUnproven
}

func (t *Turns) maxUnproven() int { return t.limits.PerNamespace - t.limits.PerNamespace/4 }

// dispatch starts all the work that the limits allow.
func (t *Turns) dispatch() {
	for {
		var next *line
		var nextPriority Priority
		for l := range t.blocked {
			priority, ok := t.startable(l)
			if ok && (next == nil || l.goesBefore(next)) {
				next, nextPriority = l, priority
			}
		}
		if next == nil {
			return
		}
		t.start(next, nextPriority)
	}
}

// startable returns the priority of the line's next work, and whether the limits allow it now.
func (t *Turns) startable(l *line) (Priority, bool) {
	priority := l.firstWaiting()
	if priority != Proven && l.unproven >= t.maxUnproven() {
		return priority, false
	}
	return priority, t.limits.allow(l.running+1, t.running+1)
}

// firstWaiting returns priorities if nothing waits.
func (l *line) firstWaiting() Priority {
	priority := Proven
	for priority < priorities && len(l.waiting[priority]) == 0 {
		priority++
	}
	return priority
}

func (t *Turns) start(l *line, priority Priority) {
	queue := l.waiting[priority]
	work := queue[0]
	queue[0] = nil
	l.waiting[priority] = queue[1:]
	if l.firstWaiting() == priorities {
		delete(t.blocked, l)
	}
	t.count(l, priority, 1)
	t.started++
	l.lastTurn = t.started
	go func() {
		defer t.finish(l, priority)
		work()
	}()
}

func (t *Turns) finish(l *line, priority Priority) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count(l, priority, -1)
	if l.running == 0 && l.firstWaiting() == priorities {
		delete(t.lines, l.namespace)
	}
	t.dispatch()
}

func (t *Turns) count(l *line, priority Priority, change int) {
	t.running += change
	l.running += change
	if priority != Proven {
		l.unproven += change
	}
}
