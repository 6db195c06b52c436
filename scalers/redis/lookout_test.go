package redis

import (
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// sleeper counts what it hears.
type sleeper struct{ looks, rousings atomic.Int64 }

func (s *sleeper) StillEmpty(time.Time) { s.looks.Add(1) }
func (s *sleeper) Rouse()               { s.rousings.Add(1) }

func quickProvider(t *testing.T) source.Provider {
	env := sourcetest.Env(t)
	env.Interval = 20 * time.Millisecond
	return Kind().New(env)
}

func (p *probe) watch(s *sleeper) bool { return p.reader.(source.Watcher).Watch(s) }

// sleep reads an empty queue, and returns once the lookout has found it so too.
func (p *probe) sleep() *sleeper {
	p.t.Helper()
	s := new(sleeper)
	if p.withPods().expect(0, 0); !p.watch(s) {
		p.t.Fatal("the queue is not watched")
	}
	s.awaitLooks(p.t)
	return s
}

func (s *sleeper) awaitLooks(t testing.TB) {
	t.Helper()
	wanted := s.looks.Load() + 2
	eventually(t, "two looks", func() bool { return s.looks.Load() >= wanted || s.rousings.Load() > 0 })
	if s.rousings.Load() > 0 {
		t.Fatal("roused with no work")
	}
}

func (s *sleeper) awaitRousing(t testing.TB) {
	t.Helper()
	eventually(t, "the sleeper to be roused", func() bool { return s.rousings.Load() == 1 })
}

func TestEveryWayThatARealProducerSendsRousesItsQueueAlone(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*testing.T) *application
		keys  metadata
		sends []string
	}{
		"celery":  {python("celery"), celeryKeys, []string{"1 0", "1 0 --priority 5", "1 0 --countdown 30"}},
		"rq":      {python("rq"), rqKeys, []string{"1", "1 30"}},
		"bullmq5": {bull("bullmq5"), bullKeys, []string{`{}`, `{"priority":5}`, `{"delay":30000}`}},
		"bullmq6": {bull("bullmq6"), bullKeys, []string{`{}`, `{"priority":5}`, `{"delay":30000}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app, provider := c.start(t), quickProvider(t)
			elsewhere := maps.Clone(c.keys)
			elsewhere["redisQueue"] = "other"
			neighbour := openWith(t, provider, app.server.Addr, elsewhere).sleep()
			for _, send := range c.sends {
				do(t, app.server, "FLUSHALL")
				p := openWith(t, provider, app.server.Addr, timed(c.keys))
				s := p.sleep()
				app.run(append([]string{"send"}, strings.Fields(send)...)...)
				s.awaitRousing(t)
				p.expect(1, 0)
				neighbour.awaitLooks(t)
			}
		})
	}
}

func TestAListIsRousedByEachOfItsKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		for _, command := range [][]any{{"RPUSH", "a", 1}, {"ZADD", "b", 1, "job"}, {"RPUSH", "busy", 1}} {
			keys := metadata{"redisQueue": "a,b", "redisProcessingList": "busy"}
			s := openWith(t, quickProvider(t), server.Addr, keys).sleep()
			do(t, server, command...)
			s.awaitRousing(t)
			do(t, server, "DEL", command[1])
		}
	})
}

func TestAClusterIsWatchedOnEveryShard(t *testing.T) {
	needRedis7(t)
	t.Parallel()
	nodes := startCluster(t)
	// These names hash to the first, second and third master.
	for i, name := range []string{"b", "c", "a"} {
		s := openWith(t, quickProvider(t), nodes[0].Addr, metadata{"redisCluster": "true", "redisQueue": "a,b,c"}).sleep()
		do(t, nodes[i], "RPUSH", name, 1)
		s.awaitRousing(t)
		do(t, nodes[i], "DEL", name)
	}
}

func TestAQueueThatCannotBeLookedAtIsNotTakenForEmpty(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *redistest.Server){
		"stopped": func(_ *testing.T, server *redistest.Server) { server.Stop() },
		"hanging": func(_ *testing.T, server *redistest.Server) { server.Pause() },
		"denied":  func(t *testing.T, server *redistest.Server) { do(t, server, "ACL", "SETUSER", "default", "-exists") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.StartReal(t)
			s := openWith(t, quickProvider(t), server.Addr, nil).sleep()
			fault(t, server)
			s.awaitRousing(t)
		})
	}
}

func TestAQueueWhoseKeysNeverGoIsReadInFull(t *testing.T) {
	server := redistest.Start(t)
	do(t, server, "ZADD", "bull:gpu:delayed", time.Now().Add(time.Hour).UnixMilli()*bullScoreScale, "later")
	p, s := openWith(t, quickProvider(t), server.Addr, bullKeys), new(sleeper)
	p.expect(0, 0)
	p.watch(s)
	s.awaitRousing(t)
	for range 2 {
		if p.expect(0, 0); p.watch(s) {
			t.Error("a job that is due in an hour would rouse it at every look")
		}
	}

	stream := open(t, server.Addr, streamKeys)
	if stream.expect(0, 0); stream.watch(s) {
		t.Error("a stream is watched, although its key outlives its entries")
	}
}

func TestAJobIsNotDatedBeforeTheLastLook(t *testing.T) {
	server := redistest.Start(t)
	p := openWith(t, quickProvider(t), server.Addr, timed(metadata{"redisProcessingList": "busy"}))
	// The last read is a whole rest ago.
	p.ahead = -15 * time.Second
	s := p.sleep()
	p.ahead = 0
	began := time.Now()
	s.awaitLooks(t)
	do(t, server, "RPUSH", "gpu", "job")
	p.expect(1, 0)
	do(t, server, "RPOPLPUSH", "gpu", "busy")
	p.withPods("a").expect(0, 1)
	do(t, server, "LPOP", "busy")
	jobs := p.expect(0, 0).Jobs.Finished
	if len(jobs) != 1 || jobs[0].Wait > time.Since(began) {
		t.Errorf("got %+v, within %s", jobs, time.Since(began))
	}
}
