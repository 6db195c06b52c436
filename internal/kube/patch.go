package kube

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/source"
)

// writeTimeout limits the patches that one step of a sample waits for.
const writeTimeout = source.ReadTimeout

// metadataPatch is all that inferscale changes in a pod or a ScaledObject.
type metadataPatch struct {
	// ResourceVersion, if set, makes the patch fail on any other version of the object.
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     annotationPatch    `json:"annotations"`
	Labels          map[string]*string `json:"labels,omitempty"`
}

// annotationPatch removes the annotations whose value is nil.
type annotationPatch map[string]*string

// mergePatch sends a JSON merge patch in its turn, and decodes the patched object. Errors are for explain.
func (c *Client) mergePatch(
	ctx context.Context, namespace string, request *rest.Request, metadata metadataPatch, patched runtime.Object,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	release, err := c.awaitTurn(ctx, c.writes, namespace)
	if err != nil {
		return notSent{err}
	}
	defer release()
	return sendPatch(ctx, request, metadata, patched)
}

func sendPatch(ctx context.Context, request *rest.Request, metadata metadataPatch, patched runtime.Object) error {
	body, err := json.Marshal(map[string]metadataPatch{"metadata": metadata})
	if err != nil {
		return err
	}
	return request.SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Into(patched)
}
