package redis

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

const (
	// A run's clock moves by runStep from one sample to the next.
	runStep      = 5 * time.Second
	runSeeds     = 3
	runBusySteps = 60
	// runSettleSteps outlasts every hold, and every wait before work is taken for abandoned.
	runSettleSteps = 45
)

type commands = [][]any

type simulatedJob struct {
	id  string
	pod *simulatedPod
	// taken is when it left the queue, and beat the last sign of life from its worker.
	taken, beat time.Time
	// started is false while its worker has only popped it.
	started bool
}

type simulatedPod struct {
	signal.Pod
	jobs []*simulatedJob
}

// protocol is what a layout's producers and workers send. Functions that a layout does not need are nil.
type protocol struct {
	keys metadata
	// prefetch is how many jobs a worker may hold.
	prefetch int
	// runningKey holds the running jobs.
	runningKey                   string
	enqueue, take, start, finish func(job *simulatedJob) commands
	// age makes Redis show what it would by now, had its own clock run too.
	age      func(job *simulatedJob, now time.Time) commands
	register func(pod string, now time.Time) commands
}

func listProtocol() protocol {
	return protocol{
		keys: metadata{"redisProcessingList": "busy"}, prefetch: 2, runningKey: "busy",
		enqueue: func(j *simulatedJob) commands { return commands{{"LPUSH", "gpu", j.id}} },
		take:    func(*simulatedJob) commands { return commands{{"RPOPLPUSH", "gpu", "busy"}} },
		finish:  func(j *simulatedJob) commands { return commands{{"LREM", "busy", 1, j.id}} },
	}
}

func streamProtocol() protocol {
	return protocol{
		keys: metadata{"redisLayout": "stream", "redisGroup": "g"}, prefetch: 2, runningKey: "gpu",
		enqueue: func(j *simulatedJob) commands {
			return commands{{"XADD", "gpu", j.id, "a", "b"}, {"XGROUP", "CREATE", "gpu", "g", 0}}
		},
		take: func(j *simulatedJob) commands {
			return commands{{"XREADGROUP", "GROUP", "g", j.pod.Name, "COUNT", 1, "STREAMS", "gpu", ">"}}
		},
		finish: func(j *simulatedJob) commands { return commands{{"XACK", "gpu", "g", j.id}} },
		age: func(j *simulatedJob, now time.Time) commands {
			return commands{{"XCLAIM", "gpu", "g", j.pod.Name, 0, j.id, "IDLE", now.Sub(j.taken).Milliseconds()}}
		},
		register: func(pod string, _ time.Time) commands {
			return commands{{"XGROUP", "CREATECONSUMER", "gpu", "g", pod}}
		},
	}
}

func bullProtocol() protocol {
	const q, lockTime = "bull:gpu:", 30 * time.Second
	return protocol{
		keys: metadata{"redisLayout": "bullmq"}, prefetch: 2, runningKey: q + "active",
		enqueue: func(j *simulatedJob) commands {
			return commands{{"INCR", q + "id"}, {"HSET", q + "meta", "a", "b"}, {"LPUSH", q + "wait", j.id}}
		},
		take: func(j *simulatedJob) commands {
			return commands{
				{"RPOPLPUSH", q + "wait", q + "active"}, {"SET", q + j.id + ":lock", "x"},
				{"HSET", q + j.id, "processedOn", j.taken.UnixMilli()},
			}
		},
		finish: func(j *simulatedJob) commands {
			return commands{{"LREM", q + "active", 1, j.id}, {"DEL", q + j.id + ":lock"}}
		},
		age: func(j *simulatedJob, now time.Time) commands {
			if now.Sub(j.beat) < lockTime {
				return nil
			}
			return commands{{"DEL", q + j.id + ":lock"}}
		},
	}
}

func rqProtocol() protocol {
	const lifetime = 90
	return protocol{
		keys: metadata{"redisLayout": "rq"}, prefetch: 1, runningKey: "rq:wip:gpu",
		enqueue: func(j *simulatedJob) commands {
			return commands{{"SADD", "rq:queues", "rq:queue:gpu"}, {"RPUSH", "rq:queue:gpu", j.id}}
		},
		take: func(*simulatedJob) commands { return commands{{"LPOP", "rq:queue:gpu"}} },
		start: func(j *simulatedJob) commands {
			return commands{
				{"HSET", "rq:worker:" + j.pod.Name, "current_job", j.id},
				{"ZADD", "rq:wip:gpu", j.beat.Unix() + lifetime, j.id},
			}
		},
		finish: func(j *simulatedJob) commands {
			worker := "rq:worker:" + j.pod.Name
			return commands{
				{"HDEL", worker, "current_job"}, {"HINCRBY", worker, "successful_job_count", 1},
				{"ZREM", "rq:wip:gpu", j.id},
			}
		},
		age: func(j *simulatedJob, _ time.Time) commands {
			return commands{{"ZADD", "rq:wip:gpu", "XX", j.beat.Unix() + lifetime, j.id}}
		},
		register: func(pod string, now time.Time) commands {
			worker := "rq:worker:" + pod
			return commands{
				{"HSET", worker, "hostname", pod, "queues", "gpu", "birth", now.UnixNano()},
				{"HINCRBY", worker, "successful_job_count", 100}, {"SADD", "rq:workers:gpu", worker},
			}
		},
	}
}

// run plays workers against a real Redis, whose fleet follows the policy's answers.
type run struct {
	t *testing.T
	protocol
	random     *rand.Rand
	server     *redistest.Server
	probe      *probe
	kubernetes bool

	config   policy.Config
	state    policy.State
	sample   source.Sample
	decision policy.Decision

	pods               []*simulatedPod
	waiting, abandoned []*simulatedJob
	names              int
	// finished is what the workers did, and completed what the reader counted.
	finished, completed float64
}

func newRun(t *testing.T, layout protocol, seed uint64, kubernetes bool) *run {
	keys := metadata{"scaleDownCooldown": "5s", "startupTime": "5s"}
	maps.Copy(keys, layout.keys)
	server := redistest.StartReal(t)
	return &run{
		t: t, protocol: layout, random: rand.New(rand.NewPCG(seed, 0)), server: server, kubernetes: kubernetes,
		probe:  open(t, server.Addr, keys),
		config: policy.Config{Scaling: &parse(t, server.Addr, keys).Scaling, Interval: runStep},
	}
}

func (r *run) now() time.Time { return time.Now().Add(r.probe.ahead) }

// send ignores Redis's refusals, such as of a group that exists.
func (r *run) send(all commands) {
	for _, command := range all {
		if err := r.server.Client().Do(r.t.Context(), command...).Err(); err != nil && !isReply(err) {
			r.t.Fatal(err)
		}
	}
}

func (r *run) newName() string {
	r.names++
	return strconv.Itoa(r.names)
}

func (r *run) arrive(count int) {
	for range count {
		job := &simulatedJob{id: r.newName()}
		r.waiting = append(r.waiting, job)
		r.send(r.enqueue(job))
	}
}

// work has a pod take, start and finish jobs, and may stop it for a sample after any of these.
func (r *run) work(pod *simulatedPod, finishChance float64) {
	for range r.random.IntN(3) {
		r.startPopped(pod)
		if len(pod.jobs) > 0 && r.random.Float64() < finishChance {
			r.send(r.finish(pod.jobs[0]))
			pod.jobs = pod.jobs[1:]
			r.finished++
		}
		if len(r.waiting) > 0 && len(pod.jobs) < r.prefetch {
			job := r.waiting[0]
			*job = simulatedJob{id: job.id, pod: pod, taken: r.now(), beat: r.now(), started: r.start == nil}
			r.waiting, pod.jobs = r.waiting[1:], append(pod.jobs, job)
			r.send(r.take(job))
		}
	}
}

func (r *run) startPopped(pod *simulatedPod) {
	for _, job := range pod.jobs {
		if !job.started {
			job.started = true
			r.send(r.start(job))
		}
	}
}

// remove ends a pod. A job that it has only popped is gone without a trace.
func (r *run) remove(index int) {
	for _, job := range r.pods[index].jobs {
		if job.started {
			r.abandoned = append(r.abandoned, job)
		}
	}
	r.pods = slices.Delete(r.pods, index, index+1)
}

func (r *run) liveJobs() (jobs []*simulatedJob) {
	for _, pod := range r.pods {
		jobs = append(jobs, pod.jobs...)
	}
	return jobs
}

func (r *run) fleet() signal.Fleet {
	if !r.kubernetes {
		return noKubernetes
	}
	fleet := signal.Fleet{Status: signal.OK(), Wanted: len(r.pods), Ready: len(r.pods)}
	for _, pod := range r.pods {
		fleet.Pods = append(fleet.Pods, pod.Pod)
	}
	return fleet
}

// step takes a sample, checks what must always hold, and has the fleet follow.
func (r *run) step() {
	r.t.Helper()
	live := r.liveJobs()
	for _, job := range live {
		job.beat = r.now()
	}
	if r.age != nil {
		for _, job := range slices.Concat(live, r.abandoned) {
			r.send(r.age(job, r.now()))
		}
	}
	r.probe.request.Fleet = r.fleet()
	r.sample = r.probe.read()
	observation := signal.Observation{Queue: r.sample.Queue, Fleet: r.probe.request.Fleet}
	r.decision = policy.Decide(r.config, &r.state, &observation, r.now())
	r.completed += r.sample.Queue.Completed

	r.require(r.decision.Active || len(live) == 0, "a job runs, so the workload must be active")
	r.require(r.sample.Queue.Stranded <= float64(len(r.abandoned)), "only a dead worker's jobs are abandoned")
	r.require(r.completed <= r.finished, "only finished jobs are completed")

	r.probe.ahead += runStep
	for _, pod := range r.pods {
		r.startPopped(pod)
	}
	r.follow()
}

// follow removes idle pods only. An idle worker may also register again at any time.
func (r *run) follow() {
	wanted := 0
	if r.decision.Active {
		wanted = max(r.decision.Replicas, 1)
	}
	for i, pod := range slices.Backward(r.pods) {
		if len(pod.jobs) == 0 && len(r.pods) > wanted {
			r.remove(i)
		} else if len(pod.jobs) == 0 && r.register != nil && r.random.IntN(2) == 0 {
			r.send(r.register(pod.Name, r.now()))
		}
	}
	for len(r.pods) < wanted {
		pod := signal.Pod{Name: "pod-" + r.newName(), Phase: signal.PodReady, Created: r.now()}
		r.pods = append(r.pods, &simulatedPod{Pod: pod})
		if r.register != nil {
			r.send(r.register(pod.Name, r.now()))
		}
	}
}

func (r *run) require(holds bool, property string) {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("%s; after %v, with %d jobs live and %d abandoned, got %+v\n%q",
			property, r.probe.ahead, len(r.liveJobs()), len(r.abandoned), r.sample, r.decision.Reasons())
	}
}

// busy has jobs arrive only after the workers' turn, since no source can see a job that is popped on arrival.
func (r *run) busy(steps int, finishChance, deathChance float64) {
	for range steps {
		for _, pod := range r.pods {
			r.work(pod, finishChance)
		}
		if len(r.pods) > 0 && r.random.Float64() < deathChance {
			r.remove(r.random.IntN(len(r.pods)))
		}
		if r.random.IntN(5) == 0 {
			r.arrive(1 + r.random.IntN(3))
		}
		r.step()
		r.require(r.sample.Queue.DataLoss == "", "nothing was lost")
	}
}

// settle lets the workers finish all that they can, and then lets time pass.
func (r *run) settle() {
	for len(r.waiting)+len(r.liveJobs()) > 0 {
		for _, pod := range r.pods {
			r.work(pod, 1)
		}
		r.step()
	}
	for range runSettleSteps {
		r.step()
	}
}

// forEachRun tries every layout, with and without Kubernetes access.
func forEachRun(t *testing.T, property func(*run)) {
	t.Parallel()
	layouts := map[string]protocol{
		"list": listProtocol(), "stream": streamProtocol(), "bullmq": bullProtocol(), "rq": rqProtocol(),
	}
	for name, layout := range layouts {
		for seed := range uint64(runSeeds) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				property(newRun(t, layout, seed, seed%3 != 1))
			})
		}
	}
}

func TestWorkloadIsActiveWhileAJobRunsAndThenSleeps(t *testing.T) {
	forEachRun(t, func(r *run) {
		r.busy(runBusySteps, 0.6, 0)
		r.settle()
		r.require(!r.decision.Active, "an idle workload must sleep")
	})
}

func TestAbandonedWorkBuysOneReplica(t *testing.T) {
	forEachRun(t, func(r *run) {
		r.arrive(4)
		r.busy(runBusySteps, 0.1, 0.2)
		r.settle()
		// A list names no worker, so only time or the end of its pods tells.
		r.probe.ahead += week
		r.pods = nil
		r.settle()
		r.require(len(r.abandoned) > 0, "the seed must have a worker die with a job")
		r.require(r.sample.Queue.Stranded == float64(len(r.abandoned)), "every abandoned job must be found")
		r.require(r.decision.Active && r.decision.Replicas == 1, "one replica must stay to recover them")
		r.require(warns(r.sample, "abandoned"), "a warning must name them")
	})
}

func TestLossLowersNothingUntilAHoldHasPassed(t *testing.T) {
	forEachRun(t, func(r *run) {
		r.busy(r.random.IntN(10), 0.5, 0)
		r.arrive(4)
		r.step()
		for r.sample.Queue.Running == 0 {
			r.busy(1, 0, 0)
		}
		before := r.decision.Replicas
		losses := []func(){
			r.server.Restart,
			func() { do(r.t, r.server, "FLUSHALL") },
			func() { evict(r.t, r.server, r.runningKey) },
		}
		losses[r.random.IntN(len(losses))]()
		for range time.Minute / runStep {
			r.step()
			r.require(r.decision.Active && r.decision.Replicas >= before, "the fleet must be held")
		}
	})
}
