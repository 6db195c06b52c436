package poll

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
)

var testOptions = Options{Source: "test", Timeout: 5 * time.Second, AtOnce: 64, AtOncePerNamespace: 32}

// server counts fetches, and answers each with its number after a delay.
type server struct {
	fetches, delay atomic.Int64
}

func (s *server) takes(delay time.Duration) { s.delay.Store(int64(delay)) }

func (s *server) fetcher() Fetcher[int64] {
	return Fetcher[int64]{Fetch: func(ctx context.Context, _ *fair.Account) (int64, error) {
		number := s.fetches.Add(1)
		delay := time.Duration(s.delay.Load())
		// Timers that are due at once, on many goroutines of a synctest bubble, can crash Go's race detector.
		if delay == 0 {
			return number, nil
		}
		select {
		case <-time.After(delay):
			return number, nil
		case <-ctx.Done():
			return 0, connect.ErrTimeout
		}
	}}
}

func newPool() *Pool[string, int64] {
	return NewPool[string, int64](NewPoller(source.Env{}, testOptions))
}

func (s *server) open(t *testing.T, pool *Pool[string, int64], namespace, key string) *Poll[int64] {
	poll := pool.Open(namespace, key, s.fetcher)
	t.Cleanup(poll.Close)
	return poll
}

func read[T any](poll *Poll[T], every time.Duration) Result[T] {
	poll.Refresh(time.Now(), every)
	return poll.Wait(context.Background())
}

func TestTriggersShareOneFetchAPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		pool := newPool()
		polls := []*Poll[int64]{s.open(t, pool, "a", "key"), s.open(t, pool, "a", "key"), s.open(t, pool, "b", "key")}
		for second := range int64(60) {
			for _, poll := range polls {
				got := read(poll, 15*time.Second)
				if got.Value != 1+second/15 || got.Age(time.Now()) != time.Duration(second%15)*time.Second {
					t.Fatalf("second %d: %+v", second, got)
				}
			}
			time.Sleep(time.Second)
		}
	})
}

func TestHangingServerDelaysOneReadIsAskedLessAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		poll := s.open(t, newPool(), "a", "key")
		read(poll, time.Second)
		s.takes(time.Hour)
		var waited time.Duration
		for range 600 {
			time.Sleep(time.Second)
			start := time.Now()
			read(poll, time.Second)
			waited += time.Since(start)
		}
		if got := poll.Latest(); waited != defaultMaxWait || !errors.Is(got.Err, connect.ErrTimeout) || got.Value != 1 {
			t.Fatalf("waited %v in all, for %+v", waited, got)
		}
		if fetches := s.fetches.Load(); fetches > 35 {
			t.Errorf("%d fetches in ten minutes, where 120 would time out back to back", fetches)
		}
		s.takes(0)
		for range (testOptions.Timeout+longestRest)/time.Second + 2 {
			time.Sleep(time.Second)
			read(poll, time.Second)
		}
		if got := poll.Latest(); got.Err != nil {
			t.Fatal(got.Err)
		}
	})
}

func TestLastValueStandsWhileTheNextIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		poll := s.open(t, newPool(), "a", "key")
		read(poll, time.Second)
		for second := range 60 {
			s.takes([]time.Duration{4 * time.Second, 0}[second/10%2])
			time.Sleep(time.Second)
			if got := read(poll, time.Second); got.Err != nil {
				t.Fatalf("second %d: %+v", second, got)
			}
		}
		s.takes(time.Hour)
		time.Sleep(time.Second)
		poll.Refresh(time.Now(), time.Second)
		time.Sleep(testOptions.Timeout)
		if got := poll.Latest(); !errors.Is(got.Err, connect.ErrTimeout) {
			t.Fatalf("from a server that hangs: %+v", got)
		}
	})
}

func TestFetcherMayRaiseTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		s.takes(20 * time.Second)
		fetcher := s.fetcher()
		fetcher.Timeout = 30 * time.Second
		poll := newPool().Open("a", "key", func() Fetcher[int64] { return fetcher })
		defer poll.Close()
		read(poll, time.Second)
		time.Sleep(20 * time.Second)
		for range 60 {
			if got := read(poll, time.Second); got.Err != nil {
				t.Fatalf("%+v", got)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestOldResultDoesNotPassForThePresent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		poll := s.open(t, newPool(), "a", "key")
		read(poll, time.Second)
		s.takes(time.Hour)
		time.Sleep(time.Hour)
		poll.RefreshLater(time.Now(), time.Second)
		if got := poll.Latest(); got.Err == nil {
			t.Fatalf("%+v", got)
		}
	})
}

func TestRefreshLaterSpreadsFetchesOverTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		pool := newPool()
		var polls []*Poll[int64]
		for i := range 1000 {
			polls = append(polls, s.open(t, pool, "a", fmt.Sprint(i)))
			read(polls[i], time.Second)
		}
		for _, poll := range polls {
			poll.RefreshLater(time.Now(), time.Second)
		}
		for tenth := range 10 {
			before := s.fetches.Load()
			time.Sleep(100 * time.Millisecond)
			synctest.Wait()
			if fetches := s.fetches.Load() - before; fetches < 90 || fetches > 110 {
				t.Errorf("%d fetches in tenth %d", fetches, tenth)
			}
		}
	})
}

func TestRefreshLaterGivesEachReadANewResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		poll := s.open(t, newPool(), "a", "key")
		for want := int64(1); want < 4; want++ {
			poll.RefreshLater(time.Now(), time.Second)
			if got := poll.Wait(t.Context()); got.Value != want {
				t.Fatalf("read %d: %+v", want, got)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestReadingAFetchThatWaitsForItsTurnAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging server
		hanging.takes(time.Hour)
		pool := newPool()
		var last *Poll[int64]
		for i := range testOptions.AtOnce {
			last = hanging.open(t, pool, "a", fmt.Sprint(i))
			last.Refresh(time.Now(), time.Second)
		}
		time.Sleep(2 * time.Second)
		var result Result[int64]
		allocations := testing.AllocsPerRun(100, func() { result = last.Wait(t.Context()) })
		if _, limited := errors.AsType[*fair.LimitError](result.Err); !limited || allocations > 0 {
			t.Errorf("got %v, with %g allocations", result.Err, allocations)
		}
	})
}

func TestTheWaitForATurnMakesAReplyNoOlder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow, quick server
		slow.takes(time.Second)
		oneAtOnce := Options{Source: "test", Timeout: 5 * time.Second, AtOnce: 1, AtOncePerNamespace: 1}
		pool := NewPool[string, int64](NewPoller(source.Env{}, oneAtOnce))
		slow.open(t, pool, "a", "slow").Refresh(time.Now(), time.Minute)
		asked := time.Now()
		got := read(quick.open(t, pool, "a", "quick"), time.Minute)
		if got.Err != nil || got.At.Sub(asked) != time.Second {
			t.Errorf("asked at %v, and got %+v", asked, got)
		}
	})
}

func TestAFetchThatWaitsForTheCPUDoesNotCostTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const late = 300 * time.Millisecond
		var s server
		poll := s.open(t, newPool(), "a", "key")
		// No test can keep a goroutine from starting, so this one runs the fetch itself.
		fetch := &attempt{at: time.Now(), asked: time.Now(), done: make(chan struct{})}
		time.Sleep(late)
		poll.job.run(fetch, "a")
		time.Sleep(time.Second - late)
		if got := read(poll, time.Second); got.Value != 2 {
			t.Errorf("the next read got %+v", got)
		}
	})
}

func TestHangingServersCrowdOutNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging, healthy server
		hanging.takes(time.Hour)
		pool := newPool()
		proven := healthy.open(t, pool, "crowded-0", "proven")
		read(proven, time.Second)
		var crowd []*Poll[int64]
		for i := range 4000 {
			crowd = append(crowd, hanging.open(t, pool, fmt.Sprint("crowded-", i%2), fmt.Sprint(i)))
		}
		// The crowded namespace asks first for what the other wants too.
		crowd = append(crowd, healthy.open(t, pool, "crowded-0", "shared"))
		others := []*Poll[int64]{proven, healthy.open(t, pool, "other", "own"), healthy.open(t, pool, "other", "shared")}
		for range 60 {
			time.Sleep(time.Second)
			for _, poll := range crowd {
				poll.Refresh(time.Now(), time.Second)
			}
			for i, poll := range others {
				if got := read(poll, time.Second); got.Err != nil || got.Age(time.Now()) > 0 {
					t.Fatalf("poll %d: %+v", i, got)
				}
			}
		}
		const want = "this namespace has reached its limit of 24 simultaneous requests of the test source that are new"
		if err := crowd[3999].Latest().Err; !strings.Contains(err.Error(), want) {
			t.Errorf("got %v", err)
		}
	})
}

func TestPollsOverTheLimitAreRefusedUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		pool := newPool()
		first := s.open(t, pool, "a", "first")
		for i := range maxPollsPerNamespace - 1 {
			s.open(t, pool, "a", fmt.Sprint(i))
		}
		extra := s.open(t, pool, "a", "extra")
		if err := read(extra, time.Second).Err; !strings.Contains(fmt.Sprint(err), "limit of 25000 servers") {
			t.Errorf("over the limit: %v", err)
		}
		for _, poll := range []*Poll[int64]{s.open(t, pool, "a", "0"), s.open(t, pool, "b", "extra")} {
			if err := read(poll, time.Second).Err; err != nil {
				t.Errorf("within the limit: %v", err)
			}
		}
		first.Close()
		if err := read(extra, time.Second).Err; err != nil {
			t.Errorf("with room: %v", err)
		}
	})
}

func TestPanicIsLoggedAndRetriedSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := true
		core, logs := observer.New(zap.ErrorLevel)
		pool := NewPool[string, bool](NewPoller(source.Env{Log: zap.New(core)}, testOptions))
		poll := pool.Open("a", "key", func() Fetcher[bool] {
			return Fetcher[bool]{Fetch: func(context.Context, *fair.Account) (bool, error) {
				if broken {
					panic("planted")
				}
				return true, nil
			}}
		})
		defer poll.Close()
		got := read(poll, time.Hour)
		logged := fmt.Sprint(logs.All()[0].ContextMap())
		if got.Err == nil || strings.Contains(got.Err.Error()+logged, "planted") || !strings.Contains(logged, "poll_test.go") {
			t.Fatalf("got %+v, and logged %s", got, logged)
		}
		broken = false
		time.Sleep(retryAfter)
		if got := read(poll, time.Hour); !got.Value {
			t.Fatalf("%+v", got)
		}
	})
}

func TestStallIsOverdueButSteadySlownessIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		poll := s.open(t, newPool(), "a", "key")
		read(poll, time.Second)
		s.takes(4 * time.Second)
		time.Sleep(time.Second)
		if got := read(poll, time.Second); got.Err != nil || !got.Overdue {
			t.Fatalf("during the stall: %+v", got)
		}
		time.Sleep(4 * time.Second)
		for range 20 {
			if got := read(poll, time.Second); got.Err != nil || got.Overdue {
				t.Fatalf("from a slow server: %+v", got)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestReadersAtOneMomentShareOneFetch(t *testing.T) {
	const moments, readers = 2000, 4
	var s server
	pool := newPool()
	var polls []*Poll[int64]
	for range readers {
		polls = append(polls, s.open(t, pool, "a", "key"))
	}
	now := time.Now()
	for moment := range int64(moments) {
		now = now.Add(time.Second)
		var reading sync.WaitGroup
		for _, poll := range polls {
			reading.Go(func() {
				for !poll.Latest().At.Equal(now) {
					poll.Refresh(now, time.Second)
					runtime.Gosched()
				}
			})
		}
		reading.Wait()
		if fetches := polls[0].Wait(t.Context()).Value; fetches != moment+1 {
			t.Fatalf("%d fetches in %d moments", fetches, moment+1)
		}
	}
}
