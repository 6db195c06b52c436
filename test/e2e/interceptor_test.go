//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/llamatest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestInterceptorWakesLlamaAndEveryRequestIsServed(t *testing.T) {
	t.Parallel()
	const replicas = 3
	s := newScene(t, "")
	service := newLlamaService(s)
	history := s.run(0, service.container)
	front, admin := startInterceptor(s, service)
	s.scale(scaling{max: replicas, trigger: keys{
		"queueSource": "gateway,pods", "queueTarget": strconv.Itoa(llamatest.Slots),
		"gatewayKind": "keda-http", "gatewayAddresses": admin, "gatewayRoute": workload,
		"podServer": "llamacpp", "podPort": service.port,
	}})
	s.awaitExplanation("inactive: there is no work")

	var clients sync.WaitGroup
	var served atomic.Int64
	sending, stop := context.WithCancel(t.Context())
	t.Cleanup(clients.Wait)
	for range replicas * llamatest.Slots {
		clients.Go(func() {
			for sending.Err() == nil {
				if err := complete(t.Context(), front); err != nil {
					t.Error(err)
					return
				}
				served.Add(1)
			}
		})
	}
	s.awaitReadyPods(replicas)
	rig.Eventually(t, service.allHaveServed)
	stop()
	clients.Wait()
	history.Await(0)
	s.awaitReadyPods(0)

	// One request alone wakes it again.
	rig.Must(t, complete(t.Context(), front))
	history.Await(0)
	t.Logf("%d requests were served", served.Load()+1)
}

// complete fails unless a request runs to its last token.
func complete(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	body := `{"prompt":"a","n_predict":1000,"ignore_eos":true}`
	text, err := llamatest.Call(ctx, http.MethodPost, "http://"+address+"/completion", body)
	if err != nil {
		return err
	}
	return contains(text, `"tokens_predicted":1000`)
}

func answers(ctx context.Context, url, part string) error {
	text, err := llamatest.Call(ctx, http.MethodGet, url, "")
	if err != nil {
		return err
	}
	return contains(text, part)
}

// startInterceptor runs the KEDA HTTP add-on's interceptor with one route, to the service.
func startInterceptor(s *scene, service *llamaService) (front, admin string) {
	t := s.t
	program := testkit.Program(t, "interceptor")
	crds := "--filename=" + filepath.Join(filepath.Dir(program), "crds")
	_, err := cluster.Run("kubectl", "apply", "--server-side", "--validate=false", crds)
	rig.Must(t, err)
	rig.Eventually(t, func() error {
		_, err := cluster.Run("kubectl", "wait", "--for=condition=Established", crds)
		return err
	})
	s.Apply(`
apiVersion: http.keda.sh/v1beta1
kind: InterceptorRoute
metadata: {name: %s}
spec:
  target: {service: %[1]s, port: 80}
  rules: [{hosts: ["*"]}]
  scalingMetric: {concurrency: {targetValue: 1}}`, workload)

	// The rig has no DNS, so the interceptor reaches the service as its HTTP proxy.
	proxy := httptest.NewServer(service)
	t.Cleanup(proxy.Close)
	frontPort, adminPort := strconv.Itoa(cluster.Port()), strconv.Itoa(cluster.Port())
	front, admin = "127.0.0.1:"+frontPort, "127.0.0.1:"+adminPort
	cluster.Serve(t, front, "env", "HTTP_PROXY="+proxy.URL, "KEDA_HTTP_WATCH_NAMESPACE="+s.Name,
		"KEDA_HTTP_PROXY_PORT="+frontPort, "KEDA_HTTP_ADMIN_PORT="+adminPort,
		"OTEL_PROM_EXPORTER_ENABLED=false", "KUBE_FEATURE_WatchListClient=false", program)
	rig.Eventually(t, func() error { return answers(t.Context(), "http://"+admin+"/queue", s.Name+"/"+workload) })
	return front, admin
}

// llamaService runs a real llama.cpp server as each pod, and stands in for their Service.
type llamaService struct {
	t           testing.TB
	model, port string
	endpoints   *rig.Object

	mu    sync.Mutex
	ready map[string]*llamaPod
	turn  int
}

type llamaPod struct {
	proxy    *httputil.ReverseProxy
	inFlight sync.WaitGroup
	requests int
}

func newLlamaService(s *scene) *llamaService {
	model := filepath.Join(s.t.TempDir(), "tiny.gguf")
	llamatest.WriteModel(s.t, model)
	// An EndpointSlice may not hold loopback addresses. The interceptor only asks whether any is ready.
	endpoints := s.Apply(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: FQDN
endpoints: []`, workload)
	port := strconv.Itoa(cluster.Port())
	return &llamaService{t: s.t, model: model, port: port, endpoints: endpoints, ready: map[string]*llamaPod{}}
}

func (l *llamaService) container(ctx context.Context, pod *rig.Pod) {
	address := net.JoinHostPort(pod.IP, l.port)
	running, terminate := context.WithCancel(l.t.Context())
	var process sync.WaitGroup
	defer process.Wait()
	defer terminate()
	// nice leaves the processors to the other tests.
	command := append([]string{"llama-server"}, llamatest.Flags(address, "--model", l.model)...)
	process.Go(func() { pod.Exec(running, nil, "nice", command...) })

	err := testkit.Retry(rig.Patience, 100*time.Millisecond, func() error {
		return answers(running, "http://"+address+"/health", `"ok"`)
	})
	if err != nil {
		l.t.Errorf("pod %s: %v", pod.Name, err)
		return
	}
	server := &llamaPod{proxy: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})}
	pod.SetReady(true)
	l.change(func() { l.ready[pod.Name] = server })
	<-ctx.Done()
	l.change(func() { delete(l.ready, pod.Name) })
	// llama.cpp drops its requests on SIGTERM, so this stands for a preStop hook.
	server.inFlight.Wait()
}

// change edits the ready pods, and tells the interceptor.
func (l *llamaService) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	const patch = `endpoints: [{addresses: [pods.localhost], conditions: {ready: %t}}]`
	err := l.endpoints.Patch(fmt.Sprintf(patch, len(l.ready) > 0))
	if err != nil && l.t.Context().Err() == nil {
		l.t.Error(err)
	}
}

func (l *llamaService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pod := l.pick()
	if pod == nil {
		http.Error(w, "no pod is ready", http.StatusBadGateway)
		return
	}
	defer pod.inFlight.Done()
	pod.proxy.ServeHTTP(w, r)
}

// pick takes the ready pods in turn, and counts a request in.
func (l *llamaService) pick() *llamaPod {
	l.mu.Lock()
	defer l.mu.Unlock()
	names := slices.Sorted(maps.Keys(l.ready))
	if len(names) == 0 {
		return nil
	}
	l.turn++
	pod := l.ready[names[l.turn%len(names)]]
	pod.requests++
	pod.inFlight.Add(1)
	return pod
}

func (l *llamaService) allHaveServed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, pod := range l.ready {
		if pod.requests == 0 {
			return fmt.Errorf("pod %s has had no request", name)
		}
	}
	return nil
}
