package kube

import (
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/source/fair"
)

// kinds maps a scale target's kind to its resource, and discovers each API group on its own. client-go's
// discovery mapper reads every group under one lock and takes no context, so a group that hangs blocks all.
type kinds struct {
	client *Client
	// discoveries joins a namespace's targets of one group, so that a group that hangs takes only one of its turns.
	discoveries singleflight.Group

	// mu guards resources, which has kinds in lowercase. It holds only kinds that exist, so tenants cannot make it grow.
	mu        sync.Mutex
	resources map[schema.GroupVersionKind]string
}

func newKinds(client *Client) *kinds {
	return &kinds{client: client, resources: map[schema.GroupVersionKind]string{}}
}

// resolve waits for discovery, unless the kind is known.
func (k *kinds) resolve(key targetKey) (schema.GroupVersionResource, error) {
	kind := schema.FromAPIVersionAndKind(key.APIVersion, strings.ToLower(key.Kind))
	if resource, found := k.lookUp(kind); found {
		return resource, nil
	}
	_, err, _ := k.discoveries.Do(key.namespace+"/"+key.APIVersion, func() (any, error) {
		return nil, k.client.contain(func() error { return k.discover(key.namespace, kind.GroupVersion()) })
	})
	resource, found := k.lookUp(kind)
	if err == nil && !found {
		err = fmt.Errorf("the cluster has no kind %s in %s: correct the scale target, or install its CRD",
			key.Kind, key.APIVersion)
	}
	return resource, err
}

func (k *kinds) lookUp(kind schema.GroupVersionKind) (schema.GroupVersionResource, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	name, found := k.resources[kind]
	return kind.GroupVersion().WithResource(name), found
}

func (k *kinds) discover(namespace string, version schema.GroupVersion) error {
	release, err := k.client.requests.Wait(k.client.ctx, namespace, fair.Untried)
	if err != nil {
		return err
	}
	defer release()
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
