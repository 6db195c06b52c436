package kube

import (
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// namespacePods mirrors the pods of one namespace that have not finished, for all of its targets.
type namespacePods struct {
	mirror      *mirror[*corev1.Pod, pod]
	index       *podIndex
	targetCount atomic.Int64
}

func (c *Client) watchPods(namespace string) *namespacePods {
	p := &namespacePods{index: newPodIndex()}
	p.mirror = newMirror(c, collection[*corev1.Pod, pod]{
		namespace: namespace,
		resource:  "pods",
		request: func() *rest.Request {
			return c.api.pods(http.MethodGet, namespace).
				Param("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")
		},
		trim:    trimPod,
		changed: p.changed,
	})
	p.mirror.start()
	c.namespaceCount.Add(1)
	return p
}

func (p *namespacePods) Close() {
	p.mirror.Close()
	p.mirror.client.namespaceCount.Add(-1)
}

func (p *namespacePods) changed(before, after *pod) {
	for selection, growth := range p.index.update(before, after) {
		// The pods of the first list are no news, and would have every target read /scale twice.
		if growth != 0 && p.mirror.first.isOpen() {
			selection.resized()
		}
	}
}
