package keda_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/conformance"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/keda"
)

// TestConformance runs the source on the real Kubernetes client, with the suite's proxy before an API server.
func TestConformance(t *testing.T) {
	kind := keda.Kind()
	kind.New = func(env source.Env) source.Provider {
		env.KEDA = &clusters{t: t, env: env}
		return keda.Kind().New(env)
	}
	conformance.Run(t, conformance.Subject{
		Kind: kind, ThroughKubernetes: true,
		Keys: func(address string) conformance.Keys {
			return conformance.Keys{
				"queueSource": "keda", "queueTarget": "1", "kedaWaiting": "waiting", "kedaTotal": "total",
				"kedaScaledObject": strings.ReplaceAll(address, ":", "-"), "kedaInterval": "10ms",
			}
		},
		OtherQueue: conformance.Keys{"kedaTotal": "other"},
		Start: func(t *testing.T, _ string) conformance.Backend {
			server := sourcetest.Serve(t, "")
			return conformance.Backend{
				Address: server.Address, SetWork: func(work conformance.Work) { server.Handle(apiServer(work)) },
			}
		},
	})
}

func apiServer(work conformance.Work) http.HandlerFunc {
	metric := func(name string, value int) string {
		return fmt.Sprintf(`{"items":[{"metricName":%q,"value":"%d"}]}`, name, value)
	}
	replies := map[string]string{
		"scaledobjects": `{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObjectList","items":[{
			"metadata":{"name":"worker"},"spec":{"triggers":[{"name":"waiting"},{"name":"total"}]},
			"status":{"externalMetricNames":["s0-jobs","s1-jobs"]}}]}`,
		"scaledjobs": `{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledJobList"}`,
		"s0-jobs":    metric("s0-jobs", work.Waiting),
		"s1-jobs":    metric("s1-jobs", work.Waiting+work.Running),
	}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		fmt.Fprint(w, replies[path.Base(r.URL.Path)])
	}
}

// clusters takes an object's name for the address of an API server, since that is all the suite can vary.
type clusters struct {
	t       *testing.T
	env     source.Env
	clients source.Shared[string, *kube.Client]
}

func (c *clusters) ScaledObjects(namespace string) source.ScaledObjects {
	return &routedObjects{clusters: c, namespace: namespace}
}

// routedObjects connects when it learns the object's name.
type routedObjects struct {
	clusters  *clusters
	namespace string

	connecting sync.Once
	objects    source.ScaledObjects
	release    func()
}

func (r *routedObjects) at(name string) source.ScaledObjects {
	r.connecting.Do(func() {
		c := r.clusters
		client, release := c.clients.Acquire(name, func() *kube.Client {
			config := &rest.Config{Host: "http://" + strings.ReplaceAll(name, "-", ":"), Dial: c.env.Network.DialContext}
			client, err := kube.New(config, trigger.Schema{}, c.env.Logger())
			if err != nil {
				c.t.Error(err)
			}
			return client
		})
		r.objects, r.release = client.ScaledObjects(r.namespace), release
	})
	return r.objects
}

func (r *routedObjects) Get(ctx context.Context, name string) (*source.ScaledObject, error) {
	return r.at(name).Get(ctx, "worker")
}

func (r *routedObjects) ReadMetric(ctx context.Context, name, metric string) (source.Metric, error) {
	return r.at(name).ReadMetric(ctx, "worker", metric)
}

func (r *routedObjects) Failures(ctx context.Context, name string) ([]source.KEDAError, error) {
	return r.at(name).Failures(ctx, "worker")
}

func (r *routedObjects) Close() {
	if r.objects != nil {
		r.objects.Close()
		r.release()
	}
}
