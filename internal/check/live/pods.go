package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
)

// schedulingLimit is far longer than a working scheduler takes to place or refuse a pod.
const schedulingLimit = time.Minute

// scaleTarget is any kind that KEDA scales.
type scaleTarget struct {
	Status struct{ Conditions kedaapi.Conditions }
}

func (c *cluster) checkPods(ctx context.Context, o *owner) Link {
	if o.isJob() {
		return c.checkSelected(ctx, kube.JobPods(o.Name).String())
	}
	kind := o.Status.ScaleTargetGVKR
	if kind.Resource == "" || o.Spec.ScaleTargetRef == nil {
		return unchecked(errors.New("KEDA has not found the scale target"))
	}
	name := o.Spec.ScaleTargetRef.Name
	resource := schema.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: kind.Resource}
	scale, err := c.api.Scale(ctx, resource, c.namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return broken(fmt.Sprintf("there is no %s %s", kind.Kind, name), "Create it, or correct scaleTargetRef.")
	case err != nil:
		return unchecked(err)
	case scale.Status.Selector == "":
		return unchecked(fmt.Errorf("%s %s publishes no pod selector", kind.Kind, name))
	}
	// A pod that a quota refuses never exists, so only its owner tells.
	target, err := kube.Fetch[scaleTarget](ctx, c.get(resource).Name(name))
	if failure := target.Status.Conditions.Get("ReplicaFailure"); err == nil && failure.Status == "True" {
		return broken("pods cannot be created: "+failure.Message,
			"Raise the quota or correct the pod template, as the message says.")
	}
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil {
		return unchecked(fmt.Errorf("%s %s publishes a pod selector that is not valid", kind.Kind, name))
	}
	return c.checkSelected(ctx, kube.AllPods(selector).String())
}

func (c *cluster) checkSelected(ctx context.Context, selector string) Link {
	request := c.get(corev1.SchemeGroupVersion.WithResource("pods")).Param("labelSelector", selector)
	pods, err := kube.Fetch[corev1.PodList](ctx, request)
	if err != nil {
		return unchecked(err)
	}
	var stuck []Link
	ready, starting := 0, 0
	for _, pod := range pods.Items {
		link, isStuck := checkStuck(&pod)
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case finished, pod.DeletionTimestamp != nil:
		case isStuck:
			stuck = append(stuck, link)
		case kube.PodCondition(&pod, corev1.PodReady).Status == corev1.ConditionTrue:
			ready++
		default:
			starting++
		}
	}
	if len(stuck) == 0 {
		return ok("%d ready, %d starting", ready, starting)
	}
	stuck[0].Notes = []string{fmt.Sprintf("%d stuck, %d ready, %d starting", len(stuck), ready, starting)}
	return stuck[0]
}

func checkStuck(pod *corev1.Pod) (link Link, stuck bool) {
	scheduled := kube.PodCondition(pod, corev1.PodScheduled)
	refused := scheduled.Status == corev1.ConditionFalse
	unplaced := pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending
	problem := kube.ContainerProblem(pod)
	switch {
	case refused && lacksGPU(scheduled.Message):
		return broken(pod.Name+" is Pending for want of a GPU: "+scheduled.Message, "Add or free GPU nodes. "+
			"If a node autoscaler should be adding one, read its events and your cloud quota."), true
	case refused && scheduled.Reason == corev1.PodReasonSchedulingGated:
		return broken(pod.Name+" is Pending behind a scheduling gate",
			"Ask the controller that set it. With Kueue, read the pod's Workload and its ClusterQueue's quota."), true
	case refused:
		return broken(pod.Name+" is Pending: "+scheduled.Message,
			"Compare the pod's requests, node selector and tolerations with the nodes."), true
	case unplaced && time.Since(pod.CreationTimestamp.Time) > schedulingLimit:
		return broken(pod.Name+" is Pending, and no scheduler has looked at it",
			"See that the scheduler it names is running."), true
	case problem != "":
		return broken(pod.Name+" cannot start: "+problem,
			"Read its events and log: kubectl describe pod "+pod.Name), true
	}
	return Link{}, false
}

// lacksGPU reads the scheduler's list of reasons. A taint's name may mention GPUs too.
func lacksGPU(message string) bool {
	for reason := range strings.SplitSeq(strings.ToLower(message), ",") {
		_, rest, found := strings.Cut(reason, "insufficient ")
		// The last reason ends a sentence, which another may follow.
		resource, _, _ := strings.Cut(rest+" ", ". ")
		if found && kedaapi.IsGPU(strings.TrimSpace(resource)) {
			return true
		}
	}
	return false
}
