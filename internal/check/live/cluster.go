package live

import (
	"fmt"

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

// condition has the fields that the conditions of all kinds share.
type condition struct{ Type, Status, Reason, Message string }

func (c condition) String() string {
	return fmt.Sprintf("%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
}

type conditions []condition

// get returns the zero value if there is no such condition.
func (all conditions) get(name string) condition {
	for _, c := range all {
		if c.Type == name {
			return c
		}
	}
	return condition{}
}
