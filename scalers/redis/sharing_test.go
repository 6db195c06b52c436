package redis

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

func serverOf(p *probe) *server { return p.reader.(*reader).client.server }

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
