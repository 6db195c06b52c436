package fair_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/source/fair"
)

var limits = fair.Limits{InAll: 6, PerNamespace: 4, Guaranteed: 1, What: "things", NamespaceFix: "use fewer", InAllFix: "add more"}

func TestQuotaNamesTheLimitThatIsReached(t *testing.T) {
	quota := fair.NewQuota(limits)
	for _, step := range []struct {
		namespace string
		amount    int
		want      string
	}{
		{"a", 4, "<nil>"},
		{"a", 1, "this namespace has reached its limit of 4 things: use fewer"},
		{"b", 3, "inferscale has reached its limit of 6 things: add more"},
		{"b", 2, "<nil>"},
		{"c", 1, "<nil>"},
		{"c", 1, "inferscale has reached its limit of 6 things: add more"},
	} {
		if got := fmt.Sprint(quota.Take(step.namespace, step.amount)); got != step.want {
			t.Fatalf("%+v: got %s", step, got)
		}
	}
	quota.Return("a", 4)
	account := quota.Open("c", 10)
	if account.Take(13) != nil || account.Take(1) == nil {
		t.Error("an account takes 10 for free, and the 3 that the namespace has left")
	}
	account.Close()
	if err := quota.Take("c", 3); err != nil {
		t.Errorf("after the account closed: %v", err)
	}
}

func TestAFreeTurnGoesToTheNamespaceWithTheFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, finish := fair.NewTurns(limits), make(chan struct{})
		defer close(finish)
		started := make(chan string, 100)
		add := func(namespace string, count int) {
			for range count {
				turns.Go(namespace, fair.Proven, func() {
					started <- namespace
					<-finish
				})
			}
			synctest.Wait()
		}
		add("a", 10)
		add("b", 10)
		add("c", 10)
		running := map[string]int{}
		for len(started) > 0 {
			running[<-started]++
		}
		if got := fmt.Sprint(running); got != "map[a:4 b:2 c:1]" {
			t.Fatalf("at first: %s", got)
		}
		// The channel releases its longest waiters, which are a's.
		for range 2 {
			finish <- struct{}{}
			synctest.Wait()
		}
		if len(started) != 1 || <-started != "c" {
			t.Error("the turn that came free within the limit did not go to c")
		}
	})
}

func TestWaitNamesTheLimitAndLeaksNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := fair.NewTurns(limits)
		for range 3 {
			var releases []func()
			for range limits.PerNamespace {
				release, err := turns.Wait(t.Context(), "a", fair.Proven)
				if err != nil {
					t.Fatal(err)
				}
				releases = append(releases, release)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := turns.Wait(ctx, "a", fair.Proven)
			cancel()
			if got := fmt.Sprint(err); got != "this namespace has reached its limit of 4 things: use fewer" {
				t.Fatal(got)
			}
			for _, release := range releases {
				release()
			}
		}
	})
}

func TestNamespacesAlternateOnASingleTurn(t *testing.T) {
	turns := fair.NewTurns(fair.Limits{InAll: 1, PerNamespace: 1})
	release, err := turns.Wait(t.Context(), "a", fair.Proven)
	if err != nil {
		t.Fatal(err)
	}
	const queued, want = "aaaabbbb", "babababa"
	served := make(chan rune, len(queued))
	for _, namespace := range queued {
		turns.Go(string(namespace), fair.Proven, func() { served <- namespace })
	}
	release()
	got := ""
	for range queued {
		got += string(<-served)
	}
	if got != want {
		t.Errorf("served %s, want %s", got, want)
	}
}
