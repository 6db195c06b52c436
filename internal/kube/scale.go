package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ScaleTarget names anything with a /scale subresource. It is an apps/v1 Deployment unless it says
// otherwise.
type ScaleTarget struct{ APIVersion, Kind, Name string }

func (s ScaleTarget) withDefaults() ScaleTarget {
	return ScaleTarget{cmp.Or(s.APIVersion, "apps/v1"), cmp.Or(s.Kind, "Deployment"), s.Name}
}

// validate keeps what tenants write from changing the path of a request.
func (s ScaleTarget) validate() error {
	group, version, grouped := strings.Cut(s.APIVersion, "/")
	switch {
	case !isName(group) || grouped && !isName(version):
		return errors.New("the scale target's apiVersion is not valid: write it like apps/v1")
	case len(validation.IsDNS1035Label(strings.ToLower(s.Kind))) > 0:
		return errors.New("the scale target's kind is not valid: write it like Deployment")
	case !isName(s.Name):
		return errors.New("the scale target's name is not valid: use lowercase letters, digits, '-' and '.'")
	}
	return nil
}

func isName(text string) bool { return len(validation.IsDNS1123Subdomain(text)) == 0 }

func (s ScaleTarget) apiPath() string {
	if strings.Contains(s.APIVersion, "/") {
		return "/apis/" + s.APIVersion
	}
	return "/api/" + s.APIVersion
}

type scale struct {
	replicas int
	selector string
}

func (c *Client) readScale(ctx context.Context, namespace string, target ScaleTarget) (scale, error) {
	if err := target.validate(); err != nil {
		return scale{}, err
	}
	resource, err := c.resourceOf(ctx, target)
	if err != nil {
		return scale{}, err
	}
	var reply struct {
		Spec struct {
			Replicas int `json:"replicas"`
		} `json:"spec"`
		Status struct {
			Selector string `json:"selector"`
		} `json:"status"`
	}
	err = c.api.call(ctx, request{
		action: "get " + resource + "/scale in namespace " + namespace,
		path:   target.apiPath() + "/namespaces/" + namespace + "/" + resource + "/" + target.Name + "/scale",
	}, &reply)
	switch {
	case hasStatus(err, http.StatusNotFound):
		return scale{}, fmt.Errorf("%s %s/%s does not exist or has no /scale subresource: create it, or correct the scale target",
			target.Kind, namespace, target.Name)
	case err != nil:
		return scale{}, err
	case reply.Status.Selector == "":
		// An empty selector would match every pod in the namespace.
		return scale{}, fmt.Errorf("%s %s/%s gives no pod selector in /scale: its CRD needs a labelSelectorPath that its controller fills in",
			target.Kind, namespace, target.Name)
	}
	return scale{reply.Spec.Replicas, reply.Status.Selector}, nil
}

// resourceOf remembers only kinds that exist, so tenants cannot make its cache grow.
func (c *Client) resourceOf(ctx context.Context, target ScaleTarget) (string, error) {
	kind := ScaleTarget{APIVersion: target.APIVersion, Kind: strings.ToLower(target.Kind)}
	if resource, ok := c.resources.Load(kind); ok {
		return resource.(string), nil
	}
	var served struct {
		Resources []struct {
			Name string `json:"name"`
			Kind string `json:"kind"`
		} `json:"resources"`
	}
	err := c.api.call(ctx, request{action: "discover the resources of " + target.APIVersion, path: target.apiPath()}, &served)
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return "", err
	}
	for _, resource := range served.Resources {
		if strings.EqualFold(resource.Kind, target.Kind) && isName(resource.Name) {
			c.resources.Store(kind, resource.Name)
			return resource.Name, nil
		}
	}
	return "", fmt.Errorf("the cluster has no kind %s in %s: correct the scale target, or install its CRD", target.Kind, target.APIVersion)
}
