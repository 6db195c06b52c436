// Package poll fetches in the background, for every source that asks its servers again and again.
//
// Only a read starts a fetch, so nothing is fetched that nobody wants. Triggers that want the same
// thing share one fetch. A slow server's last reply stands until the next arrives or times out. A server
// that hangs delays a read only once, and is asked less often while it keeps timing out. Each namespace
// gets a fair share of the fetches and of the memory for replies.
package poll

import (
	"cmp"
	"context"
	"math"
	"net/netip"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

// These limits hold for each source by itself.
const (
	maxPolls, maxPollsPerNamespace = 100_000, 25_000

	// freeReplyBytes of each reply are not counted. That covers a vLLM pod's page.
	freeReplyBytes                           = 64 << 10
	maxReplyBytes, maxReplyBytesPerNamespace = 64 << 20, 32 << 20

	// guaranteedTurns is enough for a namespace's quick servers while others hang: at 10 ms a fetch,
	// 800 fetches a second.
	guaranteedTurns = 8
)

// defaultMaxWait fits within one read's deadline.
const defaultMaxWait = 1500 * time.Millisecond

// Options describes one source's fetches.
type Options struct {
	Source trigger.Source
	// Timeout ends a fetch, unless its Fetcher has one of its own.
	Timeout time.Duration
	// MaxWait is how long readers wait for a fetch, counted from when it was asked for: 1.5 s if zero.
	MaxWait time.Duration
	// AtOnce and AtOncePerNamespace limit the fetches in progress.
	AtOnce, AtOncePerNamespace int
}

// Poller is what all the fetches of one source share.
type Poller struct {
	options Options
	network *netguard.Guard
	log     *zap.Logger

	turns        *fair.Turns
	polls        *fair.Quota
	replyMemory  *fair.Quota
	lookups      *Pool[string, []netip.Addr]
	offsetsGiven atomic.Uint32
}

// NewPoller does no I/O.
func NewPoller(env source.Env, options Options) *Poller {
	options.MaxWait = cmp.Or(options.MaxWait, defaultMaxWait)
	of := " of the " + string(options.Source) + " source"
	const (
		fixHanging = "look for servers that hang or are slow"
		fixCrowded = "spread the workloads over several installations of inferscale"
	)
	p := &Poller{
		options: options, network: env.Network, log: env.Logger(),
		turns: fair.NewTurns(fair.Limits{
			InAll: options.AtOnce, PerNamespace: options.AtOncePerNamespace, Guaranteed: guaranteedTurns,
			What: "simultaneous requests" + of, NamespaceFix: fixHanging, InAllFix: fixHanging,
		}),
		polls: fair.NewQuota(fair.Limits{
			InAll: maxPolls, PerNamespace: maxPollsPerNamespace, Guaranteed: maxPollsPerNamespace / 100,
			What: "servers, names and queries" + of, NamespaceFix: "read fewer, or use several namespaces",
			InAllFix: fixCrowded,
		}),
		replyMemory: fair.NewQuota(fair.Limits{
			InAll: maxReplyBytes, PerNamespace: maxReplyBytesPerNamespace, Guaranteed: connect.MaxReplyBytes,
			What: "MiB in unfinished replies" + of, Unit: 1 << 20, NamespaceFix: fixHanging, InAllFix: fixHanging,
		}),
	}
	p.lookups = NewPool[string, []netip.Addr](p)
	return p
}

// nextOffset returns a place in an interval, from 0 to 1. Multiples of the golden ratio stay evenly
// spread however many have been given.
func (p *Poller) nextOffset() float64 {
	_, fraction := math.Modf(float64(p.offsetsGiven.Add(1)) * math.Phi)
	return fraction
}

// Fetcher gets one thing from one server.
type Fetcher[T any] struct {
	// Fetch must return when its context ends, and charge large replies to memory. It is never called
	// concurrently. Its result is shared, so nothing may change it afterwards.
	Fetch func(ctx context.Context, memory *fair.Account) (T, error)
	// Close, if set, is called after the last Fetch has returned.
	Close func()
	// Timeout replaces the source's, unless it is zero.
	Timeout time.Duration
}

// Result is how a poll stands.
type Result[T any] struct {
	// Value is the last good one, even beside an error. Answered tells that from none.
	Value    T
	Answered bool
	Err      error
	// Overdue means that the next value is taking unusually long, so this one may be out of date.
	Overdue bool
	// At is when the latest fetch that has ended was asked for, on the reader's clock.
	At time.Time
}

// Age is never negative, although a fetch may be asked for after another reader noted the time.
func (r Result[T]) Age(now time.Time) time.Duration { return max(now.Sub(r.At), 0) }
