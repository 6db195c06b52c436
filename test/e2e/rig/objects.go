//go:build e2e

package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

// Namespace belongs to one test.
type Namespace struct {
	Name    string
	cluster *Cluster
	t       testing.TB
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace named after the test.
func (c *Cluster) Namespace(t testing.TB) *Namespace {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return c.NamespaceNamed(t, fmt.Sprintf("%.32s-%d", name, c.namespaces.next()))
}

// NamespaceNamed is for a test that has the cluster to itself. The namespace may exist already.
func (c *Cluster) NamespaceNamed(t testing.TB, name string) *Namespace {
	t.Helper()
	c.Apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
	return &Namespace{Name: name, cluster: c, t: t}
}

// For returns the namespace as a subtest uses it: what it creates ends with that test.
func (n *Namespace) For(t testing.TB) *Namespace {
	return &Namespace{Name: n.Name, cluster: n.cluster, t: t}
}

// Object is a handle on something in the API server.
type Object struct {
	Name     string
	resource dynamic.ResourceInterface
}

func (c *Cluster) resource(namespace, apiVersion, kind string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return c.client.Resource(resource).Namespace(namespace)
}

func (c *Cluster) apply(namespace, manifest string) (*Object, error) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return nil, fmt.Errorf("%w in\n%s", err, manifest)
	}
	resource := c.resource(namespace, object.GetAPIVersion(), object.GetKind())
	options := metav1.ApplyOptions{FieldManager: "rig", Force: true}
	_, err := resource.Apply(context.Background(), object.GetName(), &object, options)
	return &Object{object.GetName(), resource}, err
}

// Apply creates or updates one object that has no namespace.
func (c *Cluster) Apply(t testing.TB, format string, args ...any) *Object {
	t.Helper()
	object, err := c.apply("", fmt.Sprintf(format, args...))
	Must(t, err)
	return object
}

// Apply creates or updates one object. It is deleted when the test ends, so that it costs the
// remaining tests nothing.
func (n *Namespace) Apply(format string, args ...any) *Object {
	n.t.Helper()
	object, err := n.cluster.apply(n.Name, fmt.Sprintf(format, args...))
	Must(n.t, err)
	n.t.Cleanup(func() { _ = object.Delete() }) // The test may have deleted it.
	return object
}

// Object returns a handle on something that may not exist yet.
func (n *Namespace) Object(apiVersion, kind, name string) *Object {
	return &Object{name, n.cluster.resource(n.Name, apiVersion, kind)}
}

// List returns every object of a kind.
func (n *Namespace) List(apiVersion, kind string) []unstructured.Unstructured {
	n.t.Helper()
	list, err := n.cluster.resource(n.Name, apiVersion, kind).List(context.Background(), metav1.ListOptions{})
	Must(n.t, err)
	return list.Items
}

// Token returns new credentials of a ServiceAccount.
func (n *Namespace) Token(account string) string {
	n.t.Helper()
	request := &unstructured.Unstructured{}
	request.SetAPIVersion("authentication.k8s.io/v1")
	request.SetKind("TokenRequest")
	request.SetName(account)
	accounts := n.cluster.resource(n.Name, "v1", "ServiceAccount")
	reply, err := accounts.Create(context.Background(), request, metav1.CreateOptions{}, "token")
	Must(n.t, err)
	token, _, _ := unstructured.NestedString(reply.Object, "status", "token")
	return token
}

// Decode reads the object into a struct that has the fields of interest.
func (o *Object) Decode(into any) error {
	object, err := o.resource.Get(context.Background(), o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(JSON(object)), into)
}

// Patch applies a JSON merge patch, written as YAML.
func (o *Object) Patch(patch string, subresource ...string) error {
	return o.patchAs(types.MergePatchType, patch, subresource...)
}

func (o *Object) patchAs(kind types.PatchType, patch string, subresource ...string) error {
	body, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = o.resource.Patch(context.Background(), o.Name, kind, body, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// Delete deletes the object and, in time, what it owns.
func (o *Object) Delete() error {
	return o.resource.Delete(context.Background(), o.Name, metav1.DeleteOptions{})
}

// Conditions returns those in the object's status.
func (o *Object) Conditions() (kedaapi.Conditions, error) {
	var object struct {
		Status struct{ Conditions kedaapi.Conditions }
	}
	err := o.Decode(&object)
	return object.Status.Conditions, err
}

// Has returns nil if the object has a condition with that status.
func (o *Object) Has(condition, status string) error {
	conditions, err := o.Conditions()
	if err != nil {
		return err
	}
	if conditions.Get(condition).Status != status {
		return fmt.Errorf("%s has no condition %s=%s in %v", o.Name, condition, status, conditions)
	}
	return nil
}

// JSON renders a value for use inside a manifest.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// watch passes each object, and then each change, to handle until the test ends.
func (n *Namespace) watch(
	resource dynamic.ResourceInterface, selector string, handle func(object *unstructured.Unstructured, deleted bool),
) {
	n.t.Helper()
	list, err := resource.List(context.Background(), metav1.ListOptions{FieldSelector: selector})
	Must(n.t, err)
	for i := range list.Items {
		handle(&list.Items[i], false)
	}
	source := &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return resource.Watch(ctx, options)
		},
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(context.Background(), list.GetResourceVersion(), source)
	Must(n.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok {
				handle(object, event.Type == watch.Deleted)
			}
		}
	})
	n.t.Cleanup(func() {
		watcher.Stop()
		running.Wait()
	})
}
