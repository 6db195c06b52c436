package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	rightLifetime = 15 * time.Second
	// reviewTimeout is short because a sample waits for the review.
	reviewTimeout = time.Second
)

// patchRight remembers whether inferscale may patch one namespace's pods.
type patchRight struct {
	namespace string

	mu      sync.Mutex
	missing bool
	expires time.Time
}

// Close lets source.Shared drop the entry with the namespace's last workload.
func (*patchRight) Close() {}

// CanMark returns nil unless the right to patch the workload's pods is known to be missing.
func (w *Workload) CanMark(ctx context.Context) error {
	if w.right == nil {
		return nil
	}
	if w.right.claimReview() {
		w.right.review(ctx, w.client.api)
	}
	return w.right.err()
}

// claimReview elects one caller to ask again, while the others use the last answer.
func (r *patchRight) claimReview() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := !time.Now().Before(r.expires)
	if due {
		r.expires = time.Now().Add(rightLifetime)
	}
	return due
}

func (r *patchRight) review(ctx context.Context, api *api) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	var reply struct {
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	err := api.call(ctx, request{
		action: "review its own rights", method: http.MethodPost, contentType: "application/json",
		path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		body: strings.NewReader(fmt.Sprintf(`{"spec":{"resourceAttributes":{"verb":"patch","resource":"pods","namespace":%q}}}`, r.namespace)),
	}, &reply)
	// Without an answer the next patch decides.
	r.set(err == nil && !reply.Status.Allowed)
}

func (r *patchRight) set(missing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missing = missing
}

func (r *patchRight) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missing {
		return r.denial()
	}
	return nil
}

func (r *patchRight) denial() error {
	return fmt.Errorf("protectBusyPods needs the right to patch pods in namespace %s: install the chart with rbac.patchPods=true, or remove the key", r.namespace)
}
