//go:build e2e

package scale

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// writers is how many objects are created at once.
const writers = 8

// kubernetes writes what users, the controllers, the kubelets and KEDA's operator would. It sends JSON
// as text, since 5,000 workloads take 35,000 requests.
type kubernetes struct{ client *http.Client }

func newKubernetes(b *testing.B) kubernetes {
	client, err := rest.HTTPClientFor(cluster.Admin)
	rig.Must(b, err)
	return kubernetes{client}
}

func (k kubernetes) request(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, cluster.Admin.Host+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if method != http.MethodGet {
		// The replies to writes are not read, and this form is the cheapest to make.
		request.Header.Set("Accept", "application/vnd.kubernetes.protobuf, application/json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %q", method, path, response.Status, reply)
	}
	return reply, err
}

func (k kubernetes) write(ctx context.Context, method, path, body string) error {
	_, err := k.request(ctx, method, path, body)
	return err
}

// collection is the path of a resource in the workload's namespace.
func collection(api string, w *workload, resource string) string {
	return api + "/namespaces/" + w.ref.GetNamespace() + "/" + resource
}

// deployed has each namespace/name that deploy has seen. Creating thousands takes minutes, so cases share them.
var deployed sync.Map

// deploy creates the workloads' namespaces, and a ScaledObject, a Deployment and ready pods for each.
func (k kubernetes) deploy(b *testing.B, workloads []*workload) {
	k.createEach(b, workloads, func(ctx context.Context, w *workload) error {
		if _, exists := deployed.LoadOrStore(w.ref.GetNamespace()+"/"+w.ref.GetName(), true); exists {
			return nil
		}
		err := k.write(ctx, http.MethodPost, collection("/apis/apps/v1", w, "deployments"), deploymentJSON(w))
		if err != nil {
			return err
		}
		for index := range w.pods {
			if err := k.startPod(ctx, w, index); err != nil {
				return err
			}
		}
		return k.createScaledObject(ctx, w, "apps/v1", "Deployment")
	})
}

func (k kubernetes) createEach(b *testing.B, workloads []*workload, create func(context.Context, *workload) error) {
	created := map[string]bool{}
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(writers)
	for _, w := range workloads {
		if namespace := w.ref.GetNamespace(); !created[namespace] {
			cluster.Apply(b, `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, namespace)
			created[namespace] = true
		}
		group.Go(func() error { return create(ctx, w) })
	}
	rig.Must(b, group.Wait())
}

func (k kubernetes) createScaledObject(ctx context.Context, w *workload, apiVersion, kind string) error {
	objects := collection("/apis/keda.sh/v1alpha1", w, "scaledobjects")
	if err := k.write(ctx, http.MethodPost, objects, scaledObjectJSON(w, apiVersion, kind)); err != nil {
		return err
	}
	return k.write(ctx, http.MethodPatch, objects+"/"+w.ref.GetName()+"/status", scaledObjectStatusJSON(w))
}

func (k kubernetes) startPod(ctx context.Context, w *workload, index int) error {
	pods := collection("/api/v1", w, "pods")
	if err := k.write(ctx, http.MethodPost, pods, podJSON(w, index)); err != nil {
		return err
	}
	return k.write(ctx, http.MethodPatch, pods+"/"+w.podName(index)+"/status", podStatusJSON(w, index))
}

// grow gives the workload one replica more than it started with, and its pod.
func (k kubernetes) grow(ctx context.Context, w *workload) error {
	if err := k.setReplicas(ctx, w, podsEach+1); err != nil {
		return err
	}
	return k.startPod(ctx, w, podsEach)
}

// shrink undoes grow.
func (k kubernetes) shrink(ctx context.Context, w *workload) error {
	if err := k.setReplicas(ctx, w, podsEach); err != nil {
		return err
	}
	pod := collection("/api/v1", w, "pods") + "/" + w.podName(podsEach)
	return k.write(ctx, http.MethodDelete, pod+"?gracePeriodSeconds=0", "")
}

func (k kubernetes) setReplicas(ctx context.Context, w *workload, replicas int) error {
	scale := collection("/apis/apps/v1", w, "deployments") + "/" + w.ref.GetName() + "/scale"
	return k.write(ctx, http.MethodPatch, scale, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}

// watches asks the API server how many watches it is serving, its own included.
func (k kubernetes) watches(b *testing.B) float64 {
	total := k.sum(b, "apiserver_longrunning_requests", `"WATCH"`)
	if total == 0 {
		b.Fatal("the API server's metrics show no watch, not even its own")
	}
	return total
}

// ownWrites counts the writes so far to the kinds that inferscale keeps for itself.
func (k kubernetes) ownWrites(b *testing.B) (total float64) {
	for _, resource := range []string{"configmaps", "leases"} {
		for _, verb := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			total += k.sum(b, "apiserver_request_total", `resource="`+resource+`"`, `verb="`+verb+`"`)
		}
	}
	return total
}

// sum adds up the series of one of the API server's metrics that have some labels.
func (k kubernetes) sum(b *testing.B, metric string, labels ...string) float64 {
	page, err := k.request(b.Context(), http.MethodGet, "/metrics", "")
	rig.Must(b, err)
	total := 0.0
	for line := range bytes.Lines(page) {
		isMissing := func(label string) bool { return !bytes.Contains(line, []byte(label)) }
		if bytes.HasPrefix(line, []byte(metric+"{")) && !slices.ContainsFunc(labels, isMissing) {
			_, text, _ := bytes.Cut(line, []byte("} "))
			value, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
			rig.Must(b, err)
			total += value
		}
	}
	return total
}
