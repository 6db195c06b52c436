package live

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
)

// findAuthentications returns the TriggerAuthentications of the external triggers, as far as the user may read
// them, and a warning for each that does not exist. It reads no Secret: inferscale reports on those itself.
func (c *cluster) findAuthentications(ctx context.Context, o *owner) (manifests []json.RawMessage, warnings []string) {
	var seen []string
	for _, t := range o.Spec.Triggers {
		ref := t.AuthenticationRef
		if ref == nil || ref.Kind == kedaapi.ClusterAuthentication || !t.IsExternal() {
			continue
		}
		name := ref.Name
		if name == "" || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		request := c.get(kedaapi.Version.WithResource("triggerauthentications")).Name(name)
		manifest, err := kube.Fetch[json.RawMessage](ctx, request)
		if err == nil {
			manifests = append(manifests, manifest)
		}
		if apierrors.IsNotFound(err) {
			warnings = append(warnings, fmt.Sprintf("Warning: there is no TriggerAuthentication %s/%s. "+
				"Create it, or correct the authenticationRef.", c.namespace, name))
		}
	}
	return manifests, warnings
}
