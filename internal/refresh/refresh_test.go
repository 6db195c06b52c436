package refresh

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// server counts fetches, and answers each with its number.
type server struct {
	fetches atomic.Int64
	hanging atomic.Bool
}

func (s *server) open(t *testing.T) *Value[int64] {
	value := New(Timing{Timeout: 5 * time.Second, Patience: Patience}, func(ctx context.Context) (int64, error) {
		number := s.fetches.Add(1)
		if s.hanging.Load() {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return number, nil
	})
	t.Cleanup(value.Close)
	return value
}

func read[T any](value *Value[T], every time.Duration) Result[T] {
	value.Refresh(time.Now(), every)
	return value.Wait(context.Background())
}

func TestFetchesOncePerPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		value := s.open(t)
		for second := range int64(60) {
			for range 3 {
				got := read(value, 15*time.Second)
				if got.Value != 1+second/15 || got.Age(time.Now()) != time.Duration(second%15)*time.Second {
					t.Fatalf("second %d: %+v", second, got)
				}
			}
			time.Sleep(time.Second)
		}
	})
}

func TestHangingServerDelaysOneReadAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		value := s.open(t)
		read(value, time.Second)
		s.hanging.Store(true)
		var waited time.Duration
		for range 60 {
			time.Sleep(time.Second)
			start := time.Now()
			read(value, time.Second)
			waited += time.Since(start)
		}
		if got := value.Latest(); waited != Patience || !errors.Is(got.Err, context.DeadlineExceeded) {
			t.Fatalf("waited %v in all, for %+v", waited, got)
		}
		s.hanging.Store(false)
		for range 7 {
			time.Sleep(time.Second)
			read(value, time.Second)
		}
		if got := value.Latest(); got.Err != nil {
			t.Fatal(got.Err)
		}
	})
}

func TestStallIsAFailureAtOnceButSteadySlownessIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay time.Duration
		value := New(Timing{Timeout: 10 * time.Second, Patience: Patience}, func(context.Context) (bool, error) {
			time.Sleep(delay)
			return true, nil
		})
		defer value.Close()
		read(value, time.Second)
		delay = 4 * time.Second
		time.Sleep(time.Second)
		if got := read(value, time.Second); !errors.Is(got.Err, ErrPending) {
			t.Fatalf("during the stall: %+v", got)
		}
		time.Sleep(delay)
		for range 20 {
			if got := read(value, time.Second); !got.Value {
				t.Fatalf("from a slow server: %+v", got)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestOldResultDoesNotPassForThePresent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		value := s.open(t)
		read(value, time.Second)
		s.hanging.Store(true)
		time.Sleep(time.Hour)
		if got := read(value, time.Second); !errors.Is(got.Err, ErrPending) {
			t.Fatalf("%+v", got)
		}
	})
}

func TestClockSetBackDoesNotFreezeTheValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		value := s.open(t)
		read(value, time.Minute)
		value.Refresh(time.Now().Add(-time.Hour), time.Minute)
		if got := value.Wait(t.Context()); got.Value != 2 {
			t.Fatalf("%+v", got)
		}
	})
}

func TestPanicIsAFailureThatIsRetriedSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := true
		value := New(Timing{time.Second, time.Second}, func(context.Context) (bool, error) {
			if broken {
				panic("planted")
			}
			return true, nil
		})
		if got := read(value, time.Hour); got.Err == nil || strings.Contains(got.Err.Error(), "planted") {
			t.Fatalf("%+v", got)
		}
		broken = false
		time.Sleep(retryAfter)
		if got := read(value, time.Hour); !got.Value {
			t.Fatalf("%+v", got)
		}
	})
}
