package live

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/kube"
)

// cluster reads the workload's namespace with the user's own rights.
type cluster struct {
	api       *kube.API
	namespace string
}

func (c *cluster) get(resource schema.GroupVersionResource) *rest.Request {
	return c.api.Get(resource, c.namespace)
}

// denied reports whether the error says nothing about the thing that was asked for.
func denied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }
