package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	authorizationv1 "k8s.io/api/authorization/v1"
)

const (
	// reviewInterval is how soon a right that is granted or taken away is noticed.
	reviewInterval = 15 * time.Second
	// reviewTimeout is short because a sample waits for the review.
	reviewTimeout = time.Second
)

// patchRight remembers whether inferscale may patch one namespace's pods.
type patchRight struct {
	client    *Client
	namespace string
	missing   atomic.Bool
	// reviews elects one caller to ask again, while the others use the last answer.
	reviews *rate.Limiter
}

func newPatchRight(client *Client, namespace string) *patchRight {
	return &patchRight{client: client, namespace: namespace, reviews: rate.NewLimiter(rate.Every(reviewInterval), 1)}
}

// Close lets source.Shared drop the entry with the namespace's last workload.
func (*patchRight) Close() {}

// CanMark returns nil unless the right to patch the workload's pods is known to be missing.
func (w *Workload) CanMark(ctx context.Context) error {
	if w.right == nil {
		return nil
	}
	if w.right.reviews.Allow() {
		allowed, err := w.right.review(ctx)
		// Without an answer the next patch decides.
		w.right.missing.Store(err == nil && !allowed)
	}
	if w.right.missing.Load() {
		return w.right.denial()
	}
	return nil
}

func (r *patchRight) review(ctx context.Context) (allowed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	release, err := r.client.awaitTurn(ctx, r.client.requests, r.namespace)
	if err != nil {
		return false, err
	}
	defer release()

	var question authorizationv1.SelfSubjectAccessReview
	question.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: "patch", Resource: "pods", Namespace: r.namespace,
	}
	request := r.client.api.request(http.MethodPost, authorizationv1.SchemeGroupVersion).
		Resource("selfsubjectaccessreviews").Body(&question)
	answer, err := Fetch[authorizationv1.SelfSubjectAccessReview](ctx, request)
	return answer.Status.Allowed, err
}

func (r *patchRight) denial() error {
	return fmt.Errorf("protectBusyPods needs the right to patch pods in namespace %s: "+
		`install the chart with rbac.patchPods=true, or set the key to "false"`, r.namespace)
}
