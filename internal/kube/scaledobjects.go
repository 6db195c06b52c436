package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/source"
)

// scaledObjects serves the keda source from the watch that workloads already share.
type scaledObjects struct {
	client *Client
	// owners is nil if the namespace is no valid name, which refused then says.
	owners   *owners
	refused  error
	releases []func()
}

// ScaledObjects implements source.KEDA.
func (c *Client) ScaledObjects(namespace string) source.ScaledObjects {
	s := &scaledObjects{client: c, refused: Ref{Namespace: namespace, Target: new(kedaapi.ScaleTarget)}.validate()}
	if s.refused != nil {
		return s
	}
	_, releaseHeartbeat := c.heartbeat.Acquire(struct{}{}, c.startHeartbeat)
	owners, releaseOwners := c.owners.Acquire(namespace, func() *owners { return c.watchOwners(namespace) })
	s.owners, s.releases = owners, []func(){releaseHeartbeat, releaseOwners}
	return s
}

func (s *scaledObjects) Close() {
	for _, release := range s.releases {
		release()
	}
}

func (s *scaledObjects) Get(ctx context.Context, name string) (*source.ScaledObject, error) {
	if err := cmp.Or(s.refused, s.client.reachable()); err != nil {
		return nil, err
	}
	objects := s.owners.objects
	objects.first.wait(ctx)
	if err := objects.stale(); err != nil {
		return nil, err
	}
	found := objects.get(name)
	if found == nil {
		return nil, nil //nolint:nilnil // The caller knows which key to blame.
	}
	object := &source.ScaledObject{
		HasFallback: found.hasFallback, HasModifiers: found.hasModifiers,
		Paused: found.paused, PollingInterval: found.pollingInterval,
		Triggers: make([]source.KEDATrigger, len(found.triggers)),
	}
	for i, t := range found.triggers {
		object.Triggers[i] = source.KEDATrigger{
			Name: t.name, Type: t.kind, Metric: t.metric, Cached: t.cached, IsOurs: t.ours,
		}
	}
	return object, nil
}

type metricList struct {
	Items []struct {
		MetricName string            `json:"metricName"`
		Timestamp  metav1.Time       `json:"timestamp"`
		Value      resource.Quantity `json:"value"`
	} `json:"items"`
}

// ReadMetric takes none of the client's turns, which a broker that hangs would use up. Its caller has limits.
func (s *scaledObjects) ReadMetric(ctx context.Context, object, metric string) (source.Metric, error) {
	if s.refused != nil {
		return source.Metric{}, s.refused
	}
	request := s.client.api.Get(kedaapi.ExternalMetrics.WithResource(metric), s.owners.namespace).
		Param("labelSelector", kedaapi.MetricSelector(object))
	list, err := Fetch[metricList](ctx, request)
	if err != nil {
		return source.Metric{}, s.explainMetric(ctx, err)
	}
	if len(list.Items) == 0 {
		return source.Metric{}, &source.KEDAError{}
	}
	// The HPA adds up several values too.
	sum := source.Metric{Name: list.Items[0].MetricName, At: list.Items[0].Timestamp.Time}
	for _, item := range list.Items {
		sum.Value += item.Value.AsApproximateFloat64()
	}
	return sum, nil
}

func (s *scaledObjects) explainMetric(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	action := "list " + kedaapi.ExternalMetrics.Group + " in namespace " + s.owners.namespace
	switch statusCode(err) {
	case http.StatusInternalServerError:
		refusal, _ := errors.AsType[*apierrors.StatusError](err)
		return &source.KEDAError{Text: refusal.ErrStatus.Message}
	case http.StatusForbidden:
		return fmt.Errorf("inferscale may not %s: install the chart with rbac.readKedaTriggers=true, "+
			"and with the namespace in rbac.namespaces if that is set", action)
	case http.StatusNotFound, http.StatusServiceUnavailable:
		return errors.New("KEDA's metrics server does not answer the Kubernetes API server: " +
			"check the APIService v1beta1.external.metrics.k8s.io, and the pods behind it")
	}
	return explain(action, err)
}

func (s *scaledObjects) Failures(ctx context.Context, object string) ([]source.KEDAError, error) {
	if s.refused != nil {
		return nil, s.refused
	}
	selector := fields.SelectorFromSet(fields.Set{
		"involvedObject.kind": "ScaledObject", "involvedObject.name": object, "reason": "KEDAScalerFailed",
	})
	request := s.client.api.Get(corev1.SchemeGroupVersion.WithResource("events"), s.owners.namespace).
		Param("fieldSelector", selector.String())
	list, err := Fetch[corev1.EventList](ctx, request)
	if err != nil {
		return nil, explain("list events in namespace "+s.owners.namespace, err)
	}
	failures := make([]source.KEDAError, len(list.Items))
	for i := range list.Items {
		failures[i] = source.KEDAError{Text: list.Items[i].Message, At: kedaapi.LastSeen(&list.Items[i])}
	}
	slices.SortStableFunc(failures, func(a, b source.KEDAError) int { return b.At.Compare(a.At) })
	return failures, nil
}
