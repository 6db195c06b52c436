package redis

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

func serverOf(p *probe) *server { return p.reader.(*reader).server }

func TestOneNamespaceCannotTakeEveryHeavyTurn(t *testing.T) {
	redis := redistest.Start(t)
	shared := serverOf(open(t, redis.Addr, nil))
	for range heavyLimits.PerNamespace {
		release, err := shared.heavyTurns.Wait(t.Context(), "greedy", fair.Proven)
		if err != nil {
			t.Fatal(err)
		}
		defer release()
	}
	runHeavy := func(namespace string, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		r := shared.newRound()
		r.payload = maxPayloadBytes
		r.LLen(ctx, "gpu")
		return tenant{shared, namespace}.run(ctx, r)
	}
	cause := shared.endpoint.explain(runHeavy("greedy", 10*time.Millisecond))
	if !strings.Contains(cause, "this namespace has reached its limit of 2 large reads") {
		t.Errorf("got %q", cause)
	}
	if err := runHeavy("modest", patience); err != nil {
		t.Error(err)
	}
}

func TestScansOfOneNamespaceDoNotAllGoFirst(t *testing.T) {
	const greedyScans = 10
	redis := miniredis.RunT(t)
	queued, patterns := make(chan struct{}), make(chan string, greedyScans+1)
	redis.Server().SetPreHook(func(_ *miniserver.Peer, name string, args ...string) bool {
		if strings.EqualFold(name, "SCAN") {
			<-queued
			select {
			case patterns <- args[2]:
			default:
			}
		}
		return false
	})
	catalog := serverOf(open(t, redis.Addr(), nil)).catalog
	for i := range greedyScans {
		catalog.request(scanRequest{"greedy", search{prefix: fmt.Sprint("greedy-", i)}}, time.Time{})
	}
	catalog.request(scanRequest{"modest", search{prefix: "modest"}}, time.Time{})
	close(queued)
	if first, second := <-patterns, <-patterns; second != "modest*" {
		t.Errorf("scanned for %s and then %s", first, second)
	}
}

func names(workers []worker) []string {
	var found []string
	for _, w := range workers {
		found = append(found, w.Name)
	}
	slices.Sort(found)
	return found
}

func TestRosterFindsOnlyTheWorkersAskedFor(t *testing.T) {
	var workers roster
	for _, name := range []string{"b@gpu-1.team", "celery@gpu-10", "gpu-x@cpu-1", "a@gpu-1", "gpu-y@gpu-1-0",
		"a@gpu-1"} {
		workers.record(heartbeat{Name: name}, time.Now())
	}
	if got := names(workers.appendOn(nil, "gpu-1")); !slices.Equal(got, []string{"a@gpu-1", "b@gpu-1.team"}) {
		t.Errorf("on gpu-1, got %q", got)
	}
	if got := names(workers.withPrefix("gpu-")); len(got) != 5 || len(slices.Compact(got)) != 5 {
		t.Errorf("with the prefix, got %q", got)
	}
	if got := workers.withPrefix("mail"); len(got) > 0 {
		t.Errorf("got %q", names(got))
	}
}

func TestFullRosterMakesRoomForANewcomer(t *testing.T) {
	var workers roster
	start := time.Now()
	for i := range maxWorkers {
		workers.record(heartbeat{Name: fmt.Sprintf("celery@dead-%05d", i)}, start)
	}
	workers.record(heartbeat{Name: "celery@new"}, start)
	if count, _ := workers.summary(); count != maxWorkers {
		t.Errorf("the roster holds %d workers", count)
	}
	workers.record(heartbeat{Name: "celery@new"}, start.Add(2*lastWordLifetime))
	if got := names(workers.all()); !slices.Equal(got, []string{"celery@new"}) {
		t.Errorf("got %d workers", len(got))
	}
}
