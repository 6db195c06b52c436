package kube

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

const (
	sweepEvery = 5 * time.Minute
	// sweepRetry follows a failure that is likely to pass.
	sweepRetry = 15 * time.Second
)

// Sweep removes inferscale's annotations from ScaledObjects that no longer call it, at once and then every
// few minutes, until stop. A running trigger does that for its own object. This is for an object that was
// edited while inferscale was down, which no call would ever lead to. No namespace means the whole cluster.
func (c *Client) Sweep(namespaces []string) (stop func()) {
	ctx, stop := context.WithCancel(c.ctx)
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		go c.keepSweeping(ctx, namespace)
	}
	return stop
}

func (c *Client) keepSweeping(ctx context.Context, namespace string) {
	wasDenied := false
	for ctx.Err() == nil {
		err := c.contain(func() error { return c.sweep(ctx, namespace) })
		isDenied := apierrors.IsForbidden(err)
		if isDenied && !wasDenied {
			c.log.Info("inferscale may not list and patch scaledobjects, so it cannot clear its annotations from one "+
				"that no longer uses it: grant that, or name the namespaces that it has Roles in with --namespaces",
				zap.String("namespace", namespace))
		}
		wasDenied = isDenied
		if err == nil || isDenied || apierrors.IsNotFound(err) {
			sleep(ctx, sweepEvery)
		} else {
			sleep(ctx, sweepRetry)
		}
	}
}

// sweep goes on after an object that it cannot patch.
func (c *Client) sweep(ctx context.Context, namespace string) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return c.api.Get(kedaapi.Version.WithResource("scaledobjects"), namespace).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx).Get()
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0

	var failures []error
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		manifest := item.(*kedaapi.Object)
		object := trimOwner(manifest, nil, c.publicKeys)
		if object.hasStrayMark() || object.forcing.isMarked && !object.hasKeeper() {
			err := c.patchAnnotations(ctx, manifest.Namespace, manifest.Name, object.version, object.withoutOurs())
			failures = append(failures, err)
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}
