package celery

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

func names(workers []worker) []string {
	var found []string
	for _, w := range workers {
		found = append(found, w.Name)
	}
	slices.Sort(found)
	return found
}

func TestRosterFindsOnlyTheWorkersAskedFor(t *testing.T) {
	var workers Roster
	for _, name := range []string{"b@gpu-1.team", "celery@gpu-10", "gpu-x@cpu-1", "a@gpu-1", "gpu-y@gpu-1-0",
		"a@gpu-1"} {
		workers.Record(Beat{Name: name}, time.Now())
	}
	pods := []signal.Pod{{Name: "gpu-1"}}
	if got := names(workers.on(pods)); !slices.Equal(got, []string{"a@gpu-1", "b@gpu-1.team"}) {
		t.Errorf("on gpu-1, got %q", got)
	}
	pods[0].Workers = []signal.Pod{{Name: "gpu-1-0"}}
	if got := workers.on(pods); len(got) != 3 || got[2].Name != "gpu-y@gpu-1-0" || got[2].pod != &pods[0] {
		t.Errorf("on the group of gpu-1, got %q", names(got))
	}
	if got := names(workers.withPrefix("gpu-")); len(got) != 5 || len(slices.Compact(got)) != 5 {
		t.Errorf("with the prefix, got %q", got)
	}
	if got := workers.withPrefix("mail"); len(got) > 0 {
		t.Errorf("got %q", names(got))
	}
}

func TestFullRosterMakesRoomForANewcomer(t *testing.T) {
	var workers Roster
	start := time.Now()
	for i := range maxWorkers {
		workers.Record(Beat{Name: fmt.Sprintf("celery@dead-%05d", i)}, start)
	}
	workers.Record(Beat{Name: "celery@new"}, start)
	if count := len(workers.all()); count != maxWorkers {
		t.Errorf("the roster holds %d workers", count)
	}
	workers.Record(Beat{Name: "celery@new"}, start.Add(2*lastWordLifetime))
	if got := names(workers.all()); !slices.Equal(got, []string{"celery@new"}) {
		t.Errorf("got %d workers", len(got))
	}
}
