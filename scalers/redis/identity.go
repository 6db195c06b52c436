package redis

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const infoDeniedWarning = "Redis denies INFO, so every broken connection is taken for a restart and holds the fleet: " +
	"grant +info to the user"

// identity notices that the server behind an endpoint is no longer the same process.
type identity struct {
	interval time.Duration
	// dials and breaks count new connections and lost ones.
	dials, breaks atomic.Uint64

	mu sync.Mutex
	// epoch rises with each restart or failover.
	epoch  uint64
	denied bool
	// runIDs is by node. A node that does not tell has "".
	runIDs                  map[string]string
	checked                 time.Time
	checkedDials, oldBreaks uint64
}

func (i *identity) current() (epoch uint64, warning string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.denied {
		warning = infoDeniedWarning
	}
	return i.epoch, warning
}

// check asks after each new connection, and once an interval for the sake of proxies, which keep
// their connections while the server behind them changes.
func (i *identity) check(ctx context.Context, s *server) error {
	dials := i.dials.Load()
	i.mu.Lock()
	due := dials != i.checkedDials || time.Since(i.checked) >= i.interval
	i.mu.Unlock()
	if !due {
		return nil
	}

	var (
		mu      sync.Mutex
		runIDs  = make(map[string]string)
		skipped []string
		denied  bool
	)
	err := s.eachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		text, err := node.Do(ctx, "INFO", "server").Text()
		mu.Lock()
		defer mu.Unlock()
		if err != nil && !isDenied(err) && replyCode(err) != "ERR" && !strings.HasPrefix(err.Error(), "section") {
			skipped = append(skipped, node.Options().Addr)
			return err
		}
		runIDs[node.Options().Addr], denied = infoField(text, "run_id"), denied || isDenied(err)
		return nil
	})
	// One shard that is down must not fail the triggers of the others.
	if len(runIDs) == 0 {
		return err
	}
	i.record(runIDs, skipped, denied, dials)
	return nil
}

func (i *identity) record(runIDs map[string]string, skipped []string, denied bool, dials uint64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	breaks := i.breaks.Load()
	merged := maps.Clone(runIDs)
	for _, node := range skipped {
		if before, ok := i.runIDs[node]; ok {
			merged[node] = before
		}
	}
	for node, before := range i.runIDs {
		now, stillMaster := merged[node]
		blind := now == "" || before == ""
		if !stillMaster || !blind && now != before || blind && breaks != i.oldBreaks {
			i.epoch++
			break
		}
	}
	i.runIDs, i.denied, i.checked, i.checkedDials, i.oldBreaks = merged, denied, time.Now(), dials, breaks
}

func infoField(text, name string) string {
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.Clone(strings.TrimSpace(value))
}
