package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
)

const (
	// stallTimeout is far longer than inferscale takes to answer, which it does from memory.
	stallTimeout = 10 * time.Second
	// callAttempts allows for a request that meets KEDA as it rebuilds the object's clients, and so fails.
	callAttempts = 2

	endStall = "Delete the silent inferscale pod if it is still there, and run: " +
		"kubectl -n keda rollout restart deployment/keda-operator"
)

// checkCalls has KEDA call inferscale, by asking for the metric as the HPA does. Nothing else shows a stall:
// KEDA sets no deadline on its calls, so while it waits, every condition stays as it was.
func (c *cluster) checkCalls(ctx context.Context, o *owner, apiLink, ownerLink Link) (link Link, stalled bool) {
	index := slices.IndexFunc(o.Spec.Triggers, kedaapi.Trigger.IsOurs)
	pause, _ := kedaapi.FindPause(o.Annotations)
	if index < 0 || pause.StopsKEDA || apiLink.State == Broken {
		return Link{State: Affected, Detail: "KEDA was not asked for inferscale's metric"}, false
	}
	err := c.readMetric(ctx, o.Name, kedaapi.OurMetric(index))
	const fails = "KEDA answers with an error when it is asked for inferscale's metric"
	switch {
	case err == nil:
		return ok("KEDA gets an answer from inferscale"), false
	case denied(err), ctx.Err() != nil:
		return unchecked(err), false
	case errors.Is(err, context.DeadlineExceeded), apierrors.IsTimeout(err):
		link = broken(fmt.Sprintf("KEDA has stalled: it gave no metric in %s, so nothing scales", stallTimeout), endStall)
		link.Notes = []string{
			"If an inferscale pod hangs or its node is lost, KEDA waits on that connection for up to 16 minutes.",
		}
		return link, true
	case ownerLink.State == Broken:
		return Link{State: Affected, Detail: fails}, false
	}
	// The error is left out, since it may quote another trigger's connection string.
	return relayed(fails, reachScaler), false
}

func (c *cluster) readMetric(ctx context.Context, object, metric string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	resource := kedaapi.ExternalMetrics.WithResource(metric)
	for range callAttempts {
		request := c.get(resource).Param("labelSelector", kedaapi.MetricSelector(object))
		_, err = kube.Fetch[struct{}](ctx, request)
		if !apierrors.IsInternalError(err) {
			break
		}
	}
	return err
}
