//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	wakes = 20
	// The defaults of KEDA's pollingInterval and of --sample-interval.
	pollPeriod, samplePeriod = 30 * time.Second, time.Second
	// lookPeriod is how often inferscale looks at the Redis queue of a workload that sleeps.
	lookPeriod  = samplePeriod / 2
	wantedRatio = 15
)

// BenchmarkWake times sleeping workloads from an enqueue to the Deployment's first replica. Each wake
// has a workload of its own, and is placed at a set point of the period in which its queue is read.
func BenchmarkWake(b *testing.B) {
	s, broker := newScene(b, ""), redistest.StartReal(b)
	client, reads := broker.Client(), monitorReads(b, broker.Addr)
	times := map[string][]time.Duration{}
	polls := map[string]time.Duration{"keda": pollPeriod, "keda-1s": time.Second, "inferscale": pollPeriod}
	for scaler := range polls {
		times[scaler] = make([]time.Duration, wakes)
	}
	var workloads []func()
	for i := range wakes {
		for scaler, poll := range polls {
			name := fmt.Sprintf("%s-%d", scaler, i)
			kind, trigger := "redis", keys{"address": broker.Addr, "listName": name}
			if scaler == "inferscale" {
				kind = "external-push"
				trigger = keys{"scalerAddress": s.scaler.GRPC, "queueSource": "redis", "redisURL": broker.Addr, "redisQueue": name, "queueTarget": "5"}
			}
			replicas := s.Record(deploy(s.Namespace, "Deployment", name, 0))
			s.await(s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec: {scaleTargetRef: {name: %[1]s}, pollingInterval: %.0f, triggers: [{type: %s, metadata: %s}]}`,
				name, poll.Seconds(), kind, rig.JSON(trigger)), "Ready", "True")

			into := func(period time.Duration) time.Duration { return period * time.Duration(2*i+1) / (2 * wakes) }
			workloads = append(workloads, func() {
				period := poll
				if scaler == "inferscale" {
					period = lookPeriod
				}
				if period < pollPeriod {
					// This keeps the wakes from coming all at once.
					time.Sleep(into(pollPeriod))
				}
				reads.next(name)
				time.Sleep(into(period))
				replicas.Stayed(time.Time{}, 0, 0)
				enqueued := time.Now()
				rig.Must(b, client.LPush(b.Context(), name, "job").Err())
				times[scaler][i] = replicas.Await(1).Sub(enqueued)
			})
		}
	}
	// Setting up causes reads of its own, which are not polls.
	time.Sleep(outlast / 3)
	var running sync.WaitGroup
	for _, wake := range workloads {
		running.Go(wake)
	}
	running.Wait()
	if b.Failed() {
		return
	}

	medians := map[string]float64{}
	for scaler, taken := range times {
		slices.Sort(taken)
		medians[scaler] = (taken[wakes/2-1] + taken[wakes/2]).Seconds() / 2
		b.Logf("%-10s median %5.2f s, fastest %5.2f s, slowest %5.2f s", scaler, medians[scaler], taken[0].Seconds(), taken[wakes-1].Seconds())
	}
	ratio := medians["keda"] / medians["inferscale"]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "times-sooner")
	if ratio < wantedRatio {
		b.Errorf("the median wake is %.1f times sooner than KEDA's, want at least %d", ratio, wantedRatio)
	}
}

// queueReads tells when a list is looked at, from Redis's MONITOR.
type queueReads struct {
	t       testing.TB
	waiters sync.Map
}

var listsRead = regexp.MustCompile(`(?i)"(?:llen|exists)" (.*)`)

func monitorReads(t testing.TB, address string) *queueReads {
	t.Helper()
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	rig.Must(t, err)
	t.Cleanup(func() { connection.Close() })
	_, err = fmt.Fprint(connection, "MONITOR\r\n")
	rig.Must(t, err)
	reads := &queueReads{t: t}
	go func() {
		for lines := bufio.NewScanner(connection); lines.Scan(); {
			match := listsRead.FindStringSubmatch(lines.Text())
			if match == nil {
				continue
			}
			for list := range strings.FieldsSeq(match[1]) {
				if waiter, ok := reads.waiters.LoadAndDelete(strings.Trim(list, `"`)); ok {
					close(waiter.(chan struct{}))
				}
			}
		}
	}()
	return reads
}

func (r *queueReads) next(list string) {
	read := make(chan struct{})
	r.waiters.Store(list, read)
	select {
	case <-read:
	case <-time.After(rig.Patience):
		r.t.Fatalf("nothing reads the list %s", list)
	}
}
