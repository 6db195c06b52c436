//go:build e2e

package scale

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// The hanging addresses are in lists of the greatest length allowed.
	hangingLists, addressesPerList = 8, 2000
	hangingTargets                 = 100
	slowQueries                    = 200
	// slowQueryTime is within inferscale's limit for a query, so the slow ones succeed and keep coming.
	slowQueryTime = 8 * time.Second
)

// benchmarkHangingPods sets 16,000 addresses that accept and never answer beside scraped pods.
func benchmarkHangingPods(b *testing.B) {
	var c isolation
	for i := range neighbourCount {
		w := newWorkload("pods-neighbour", fmt.Sprint("model-", i), map[string]string{
			"queueSource": "pods", "podServer": "vllm", "podPort": "8000",
		})
		w.podNetwork = fmt.Sprintf("127.1.%d", i)
		n, size := growingNeighbour(w, podsEach)
		for index := range podsEach {
			serveHTTP(b, w.podIP(index)+":8000", func(reply http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(reply, "vllm:num_requests_waiting{model_name=\"llama\"} %d\n", size.Load()-1)
				fmt.Fprintln(reply, `vllm:num_requests_running{model_name="llama"} 1`)
			})
		}
		c.neighbours = append(c.neighbours, n)
	}

	// One listener takes the port on every address. The rig's network namespace has only loopback.
	port := cluster.Port()
	c.stalled = hang(b, fmt.Sprint(":", port))
	for list := range hangingLists {
		addresses := make([]string, addressesPerList)
		for i := range addresses {
			addresses[i] = fmt.Sprintf("127.%d.%d.%d:%d", 10+list, i/250, 1+i%250, port)
		}
		c.troubled = append(c.troubled, newWorkload("pods-trouble", fmt.Sprint("hanging-", list), map[string]string{
			"queueSource": "pods", "queueTarget": "1", "podServer": "vllm",
			"podAddresses": strings.Join(addresses, ","),
		}))
	}
	newKubernetes(b).deploy(b, append(workloadsOf(c.neighbours), c.troubled...))
	c.measure(b, "Hanging pods")
}

// benchmarkHangingTargets sets 100 scale targets of an aggregated API that never answers beside
// Deployments that keep growing and shrinking.
func benchmarkHangingTargets(b *testing.B) {
	// More work than replicas, so that the answer is the queue's whatever the fleet does.
	const waiting = 5
	broker, api := startRedis(b), newKubernetes(b)
	listWorkload := func(namespace, name string) *workload {
		rig.Must(b, broker.LPush(b.Context(), name, make([]string, waiting)).Err())
		w := newWorkload(namespace, name, map[string]string{
			"queueSource": "redis", "queueTarget": "1", "redisURL": broker.Options().Addr, "redisQueue": name,
		})
		w.rightAnswers = func() span { return exactly(waiting) }
		return w
	}

	c := isolation{stalled: serveHangingAPI(b, api)}
	for i := range neighbourCount {
		w, replicas := listWorkload("targets-neighbour", fmt.Sprint("worker-", i)), podsEach
		c.neighbours = append(c.neighbours, neighbour{
			workload: w,
			change: func(ctx context.Context) error {
				if replicas == podsEach {
					replicas++
					return api.grow(ctx, w)
				}
				replicas--
				return api.shrink(ctx, w)
			},
			shown: func(ctx context.Context, k *keda) error { return k.checkFleet(ctx, w, replicas) },
		})
	}
	for i := range hangingTargets {
		c.troubled = append(c.troubled, listWorkload("targets-trouble", fmt.Sprint("hanging-", i)))
	}
	api.deploy(b, workloadsOf(c.neighbours))
	api.createEach(b, c.troubled, func(ctx context.Context, w *workload) error {
		return api.createScaledObject(ctx, w, "hanging.example.com/v1", "Model")
	})
	c.measure(b, "Hanging scale targets")
}

// serveHangingAPI adds an API that answers discovery, and no request for an object. It counts those.
func serveHangingAPI(b *testing.B, api kubernetes) *atomic.Int64 {
	const path = "/apis/hanging.example.com/v1"
	stalled := new(atomic.Int64)
	routes := http.NewServeMux()
	routes.HandleFunc(path, func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "application/json")
		fmt.Fprint(reply, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "hanging.example.com/v1",
			"resources": [
				{"name": "models", "singularName": "model", "namespaced": true, "kind": "Model", "verbs": ["get"]},
				{"name": "models/scale", "namespaced": true, "group": "autoscaling", "version": "v1", "kind": "Scale",
					"verbs": ["get"]}]}`)
	})
	routes.HandleFunc(path+"/namespaces/", func(_ http.ResponseWriter, request *http.Request) {
		stalled.Add(1)
		select {
		case <-request.Context().Done():
		case <-b.Context().Done():
		}
	})
	server := httptest.NewTLSServer(routes)
	b.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	rig.Must(b, err)

	namespace := cluster.Namespace(b)
	namespace.Apply(`
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {type: ExternalName, externalName: localhost}`)
	service := cluster.Apply(b, `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.hanging.example.com}
spec:
  group: hanging.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: %s, name: api, port: %s}`, namespace.Name, address.Port())
	b.Cleanup(func() { rig.Must(b, service.Delete()) })
	rig.Eventually(b, func() error {
		_, err := api.request(b.Context(), http.MethodGet, path, "")
		return err
	})
	return stalled
}

// benchmarkSlowQueries sets 200 slow queries beside quick ones, on one real Prometheus. It runs 20 queries
// at once by default, and a slow one keeps its place while it waits for remote storage.
func benchmarkSlowQueries(b *testing.B) {
	c := isolation{stalled: new(atomic.Int64)}
	exporter, prometheus := cluster.Address(), cluster.Address()
	queryWorkload := func(namespace, name, query string) *workload {
		return newWorkload(namespace, name, map[string]string{
			"queueSource": "prometheus", "queueTarget": "1", "queueQuery": query,
			"prometheusURL": "http://" + prometheus, "prometheusInterval": "1s",
		})
	}
	var sizes []*atomic.Int64
	for i := range neighbourCount {
		w := queryWorkload("queries-neighbour", fmt.Sprint("worker-", i), fmt.Sprintf(`sum(waiting{queue="%d"})`, i))
		n, size := growingNeighbour(w, 1)
		c.neighbours = append(c.neighbours, n)
		sizes = append(sizes, size)
	}
	for i := range slowQueries {
		query := fmt.Sprintf(`sum(waiting{storage="slow",queue="%d"}) or vector(1)`, i)
		c.troubled = append(c.troubled, queryWorkload("queries-trouble", fmt.Sprint("slow-", i), query))
	}

	serveHTTP(b, exporter, func(reply http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/read" {
			c.stalled.Add(1)
			readSlowly(reply, request)
			return
		}
		reply.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for i, size := range sizes {
			fmt.Fprintf(reply, "waiting{queue=\"%d\"} %d\n", i, size.Load())
		}
	})
	startPrometheus(b, prometheus, fmt.Sprintf(`
scrape_configs: [{job_name: queues, scrape_interval: 200ms, static_configs: [{targets: [%[1]q]}]}]
remote_read: [{url: "http://%[1]s/read", read_recent: true, required_matchers: {storage: slow}}]`, exporter))
	newKubernetes(b).deploy(b, append(workloadsOf(c.neighbours), c.troubled...))
	c.measure(b, "Slow queries")
}

// readSlowly is remote storage that takes its time to find nothing.
func readSlowly(reply http.ResponseWriter, request *http.Request) {
	// A ReadResponse with one empty result, in Snappy's block format.
	const nothing = "\x02\x04\x0a\x00"
	// The server notices that a client has gone only once the body is read.
	_, _ = io.Copy(io.Discard, request.Body)
	sleep(request.Context(), slowQueryTime)
	reply.Header().Set("Content-Type", "application/x-protobuf")
	fmt.Fprint(reply, nothing)
}

func startPrometheus(b *testing.B, address, config string) {
	folder := b.TempDir()
	file := filepath.Join(folder, "prometheus.yaml")
	rig.Must(b, os.WriteFile(file, []byte(config), 0o600))
	cluster.Serve(b, address, "prometheus",
		"--config.file="+file, "--storage.tsdb.path="+filepath.Join(folder, "data"), "--web.listen-address="+address)
}
