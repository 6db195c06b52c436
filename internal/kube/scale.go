package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

// validateTarget keeps what tenants write from changing the path of a request.
func validateTarget(s kedaapi.ScaleTarget) error {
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

// Scale reads an object's /scale subresource.
func (a *API) Scale(
	ctx context.Context, resource schema.GroupVersionResource, namespace, name string,
) (autoscalingv1.Scale, error) {
	return Fetch[autoscalingv1.Scale](ctx, a.Get(resource, namespace).Name(name).SubResource("scale"))
}

// scale is what is kept of /scale.
type scale struct {
	replicas int
	selector labels.Selector
}

func (c *Client) readScale(ctx context.Context, key targetKey, resource schema.GroupVersionResource) (scale, error) {
	described := key.Kind + " " + key.namespace + "/" + key.Name
	reply, err := c.api.Scale(ctx, resource, key.namespace, key.Name)
	if apierrors.IsNotFound(err) {
		return scale{}, fmt.Errorf("%s does not exist or has no /scale subresource: "+
			"create it, or correct the scale target", described)
	}
	if err != nil {
		return scale{}, explain("get "+resource.Resource+"/scale in namespace "+key.namespace, err)
	}
	selector, err := labels.Parse(reply.Status.Selector)
	if err != nil {
		return scale{}, fmt.Errorf("%s gives a pod selector in /scale that is not valid: "+
			"its controller must write one like app=worker", described)
	}
	// An empty selector would match every pod in the namespace.
	if selector.Empty() {
		return scale{}, fmt.Errorf("%s gives no pod selector in /scale: "+
			"its CRD needs a labelSelectorPath that its controller fills in", described)
	}
	return scale{replicas: int(reply.Spec.Replicas), selector: selector}, nil
}
