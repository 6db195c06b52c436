package redis

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const infoDeniedWarning = "Redis denies INFO, so every broken connection is taken for a restart and holds the fleet: " +
	"grant +info to the user"

// restartWatch notices that the server behind an endpoint is no longer the same process.
type restartWatch struct {
	interval time.Duration
	// dials and breaks count new connections and lost ones.
	dials, breaks atomic.Uint64

	// mu guards the fields below.
	mu sync.Mutex
	// count rises with each restart or failover.
	count uint64
	last  survey
}

// survey is what the masters said of themselves at one time.
type survey struct {
	// runIDs is by node. A node that does not tell has "".
	runIDs      map[string]string
	unreachable []string
	infoDenied  bool

	taken         time.Time
	dials, breaks uint64
}

func (w *restartWatch) current() (count uint64, warning string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.infoDenied {
		warning = infoDeniedWarning
	}
	return w.count, warning
}

// isDue holds after each new connection, and once an interval for the sake of proxies, which keep
// their connections while the server behind them changes.
func (w *restartWatch) isDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dials.Load() != w.last.dials || time.Since(w.last.taken) >= w.interval
}

func (w *restartWatch) check(ctx context.Context, s *server) error {
	if !w.isDue() {
		return nil
	}
	var mu sync.Mutex
	found := survey{runIDs: make(map[string]string), dials: w.dials.Load()}
	err := s.eachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		info, err := node.Info(ctx, "server").Result()
		mu.Lock()
		defer mu.Unlock()
		if err != nil && !lacksInfo(err) {
			found.unreachable = append(found.unreachable, node.Options().Addr)
			return err
		}
		found.runIDs[node.Options().Addr] = infoField(info, "run_id")
		found.infoDenied = found.infoDenied || isDenied(err)
		return nil
	})
	// One shard that is down must not fail the triggers of the others.
	if len(found.runIDs) == 0 {
		return err
	}
	w.record(found)
	return nil
}

// lacksInfo covers proxies and stand-ins too: miniredis answers "section (server) is not supported".
func lacksInfo(err error) bool {
	return isDenied(err) || replyCode(err) == "ERR" || replyCode(err) == "section"
}

func (w *restartWatch) record(found survey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	found.taken, found.breaks = time.Now(), w.breaks.Load()
	for _, node := range found.unreachable {
		if before, ok := w.last.runIDs[node]; ok {
			found.runIDs[node] = before
		}
	}
	if found.showsRestartSince(w.last) {
		w.count++
	}
	w.last = found
}

func (s survey) showsRestartSince(earlier survey) bool {
	for node, before := range earlier.runIDs {
		now, stillMaster := s.runIDs[node]
		changed := now != before
		if now == "" || before == "" {
			changed = s.breaks != earlier.breaks
		}
		if changed || !stillMaster {
			return true
		}
	}
	return false
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.Clone(strings.TrimSpace(value))
}
