package kube

import (
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/source/fair"
)

// kinds maps a scale target's kind to its resource, and discovers each API group on its own. client-go's
// discovery mapper reads every group under one lock and takes no context, so a group that hangs blocks all.
type kinds struct {
	client *Client

	// mu guards the fields below.
	mu sync.Mutex
	// resources has kinds in lowercase. It holds only kinds that exist, so tenants cannot make it grow.
	resources map[schema.GroupVersionKind]string
	// waiting gathers the targets of one group, so that a group that hangs takes one of a namespace's turns.
	waiting map[discovery][]func(error)
}

// discovery is one namespace's request for the resources of an API group.
type discovery struct {
	namespace string
	version   schema.GroupVersion
}

func newKinds(client *Client) *kinds {
	return &kinds{
		client:    client,
		resources: map[schema.GroupVersionKind]string{},
		waiting:   map[discovery][]func(error){},
	}
}

// resolve calls done at once for a kind that is known, and otherwise after discovery. done must not block.
func (k *kinds) resolve(key targetKey, done func(schema.GroupVersionResource, error)) {
	kind := schema.FromAPIVersionAndKind(key.APIVersion, strings.ToLower(key.Kind))
	if resource, found := k.lookUp(kind); found {
		done(resource, nil)
		return
	}
	k.afterDiscovery(discovery{key.namespace, kind.GroupVersion()}, func(err error) {
		resource, found := k.lookUp(kind)
		if err == nil && !found {
			err = fmt.Errorf("the cluster has no kind %s in %s: correct the scale target, or install its CRD",
				key.Kind, key.APIVersion)
		}
		done(resource, err)
	})
}

func (k *kinds) lookUp(kind schema.GroupVersionKind) (schema.GroupVersionResource, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	name, found := k.resources[kind]
	return kind.GroupVersion().WithResource(name), found
}

func (k *kinds) afterDiscovery(d discovery, done func(error)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiting[d] = append(k.waiting[d], done)
	if len(k.waiting[d]) > 1 {
		return
	}
	k.client.requests.Go(d.namespace, fair.Untried, func() {
		err := k.client.contain(func() error { return k.discover(d.version) })
		k.mu.Lock()
		waiting := k.waiting[d]
		delete(k.waiting, d)
		k.mu.Unlock()
		for _, done := range waiting {
			done(err)
		}
	})
}

func (k *kinds) discover(version schema.GroupVersion) error {
	served, err := Fetch[metav1.APIResourceList](k.client.ctx, k.client.api.Group(version))
	if err != nil && !apierrors.IsNotFound(err) {
		return explain("discover the resources of "+version.String(), err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, resource := range served.APIResources {
		// This leaves out subresources, such as deployments/status.
		if isName(resource.Name) {
			k.resources[version.WithKind(strings.ToLower(resource.Kind))] = resource.Name
		}
	}
	return nil
}
