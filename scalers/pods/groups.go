package pods

import (
	"errors"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
)

// The workers of a LeaderWorkerSet's group are scraped like its leader. Most serve nothing, which is no
// fault. One that has shown a queue is a data-parallel rank: it adds to its group, and must keep answering.

var errRepeats = errors.New("it repeats the requests of its leader")

// podsOf yields each pod's address and listing. A worker takes its group's phase.
func podsOf(fleet signal.Fleet) iter.Seq2[netip.Addr, listing] {
	return func(yield func(netip.Addr, listing) bool) {
		for _, replica := range fleet.Pods {
			for pod := range replica.Members() {
				entry := listing{name: pod.Name, phase: replica.Phase}
				if len(replica.Workers) > 0 {
					entry.leader = replica.Name
				}
				if !yield(pod.IP, entry) {
					return
				}
			}
		}
	}
}

func (l listing) isWorker() bool { return l.leader != "" && l.leader != l.name }

// leavesToLeader reports a worker that answers without a signal's metrics. Requests are often timed only
// where they come in.
func (p *pod) leavesToLeader(kind signalKind) bool {
	faults := p.latest.faults
	lacksMetric := kind == latencySignal && faults.Latency != nil || kind == memorySignal && faults.Memory != nil
	return p.isWorker() && p.latest.answered && lacksMetric
}

// groupEngines makes one engine of the ranks of each group.
type groupEngines struct{ byLeader map[string]*groupEngine }

type groupEngine struct {
	sum signal.Engine
	// ranks counts the pods in the sum, and counting those of them that have token counters.
	ranks, counting int
}

func (g *groupEngines) add(p *pod, rank signal.Engine) {
	if g.byLeader == nil {
		g.byLeader = map[string]*groupEngine{}
	}
	group := g.byLeader[p.leader]
	if group == nil {
		group = &groupEngine{sum: signal.Engine{Name: p.leader, Draining: rank.Draining}}
		group.sum.PerTokenIsMissing = true
		g.byLeader[p.leader] = group
	}
	group.ranks++
	if p.history.counters.engine != nil {
		group.counting++
	}

	sum := &group.sum
	sum.Waiting += rank.Waiting
	sum.Running += rank.Running
	sum.CacheUse += rank.CacheUse
	sum.Elapsed += rank.Elapsed
	sum.Hung = sum.Hung || rank.Hung
	sum.Started += rank.Started
	sum.FirstTokenTime += rank.FirstTokenTime
	sum.Completed += rank.Completed
	sum.Lost += rank.Lost
	sum.CachedTokens += rank.CachedTokens
	sum.PromptTokens += rank.PromptTokens
	sum.OutputTokens += rank.OutputTokens
	sum.TokenGaps += rank.TokenGaps
	sum.TokenGapTime += rank.TokenGapTime
	sum.FirstToken = latency.Merge(sum.FirstToken, rank.FirstToken)
	sum.PerToken = latency.Merge(sum.PerToken, rank.PerToken)
	sum.Request = latency.Merge(sum.Request, rank.Request)
	sum.PerTokenIsMissing = sum.PerTokenIsMissing && rank.PerTokenIsMissing
}

func (g *groupEngines) engines() (engines []signal.Engine) {
	for _, leader := range slices.Sorted(maps.Keys(g.byLeader)) {
		group := g.byLeader[leader]
		engine := group.sum
		engine.CacheUse /= float64(group.ranks)
		// A rank without a new scrape brings its work and its time later, so the mean keeps the rates right.
		engine.Elapsed /= time.Duration(max(group.counting, 1))
		engines = append(engines, engine)
	}
	return engines
}
