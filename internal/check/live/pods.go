package live

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// schedulerPatience is far longer than a working scheduler takes to place or refuse a pod.
const schedulerPatience = time.Minute

type pod struct {
	Metadata struct {
		Name                                 string
		CreationTimestamp, DeletionTimestamp time.Time
	}
	Spec   struct{ NodeName string }
	Status struct {
		Phase                                    string
		Conditions                               conditions
		InitContainerStatuses, ContainerStatuses []struct {
			State struct{ Waiting struct{ Reason string } }
		}
	}
}

func (c *cluster) checkPods(ctx context.Context, o *owner) Link {
	if o.isJob() {
		return c.checkSelected(ctx, "scaledjob.keda.sh/name="+o.Metadata.Name)
	}
	kind, name := o.Status.ScaleTargetGVKR, o.Spec.ScaleTargetRef.Name
	if kind.Resource == "" {
		return unchecked(errors.New("KEDA has not found the scale target"))
	}
	location := c.path(kind.Group, kind.Version, kind.Resource, name)
	var scale struct{ Status struct{ Selector string } }
	switch err := c.get(ctx, &scale, location+"/scale", nil); {
	case apierrors.IsNotFound(err):
		return broken(fmt.Sprintf("there is no %s %s", kind.Kind, name), "Create it, or correct scaleTargetRef.")
	case err != nil:
		return unchecked(err)
	case scale.Status.Selector == "":
		return unchecked(fmt.Errorf("%s %s publishes no pod selector", kind.Kind, name))
	}
	// A pod that a quota refuses never exists, so only its owner tells.
	var target struct {
		Status struct{ Conditions conditions }
	}
	if c.get(ctx, &target, location, nil) == nil {
		if failure := target.Status.Conditions.get("ReplicaFailure"); failure.Status == "True" {
			return broken("pods cannot be created: "+failure.Message, "Raise the quota or correct the pod template, as the message says.")
		}
	}
	return c.checkSelected(ctx, scale.Status.Selector)
}

func (c *cluster) checkSelected(ctx context.Context, selector string) Link {
	var pods struct{ Items []pod }
	if err := c.get(ctx, &pods, c.path("", "v1", "pods"), url.Values{"labelSelector": {selector}}); err != nil {
		return unchecked(err)
	}
	var stuck []Link
	ready, starting := 0, 0
	for _, p := range pods.Items {
		switch link, isStuck := p.stuck(); {
		case !p.Metadata.DeletionTimestamp.IsZero(), p.Status.Phase == "Succeeded", p.Status.Phase == "Failed":
		case isStuck:
			stuck = append(stuck, link)
		case p.Status.Conditions.get("Ready").Status == "True":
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

func (p *pod) stuck() (Link, bool) {
	name, scheduled := p.Metadata.Name, p.Status.Conditions.get("PodScheduled")
	switch {
	case scheduled.Status == "False" && lacksGPU(scheduled.Message):
		return broken(name+" is Pending for want of a GPU: "+scheduled.Message,
			"Add or free GPU nodes. If a node autoscaler should be adding one, read its events and your cloud quota."), true
	case scheduled.Status == "False":
		return broken(name+" is Pending: "+scheduled.Message, "Compare the pod's requests, node selector and tolerations with the nodes."), true
	case p.Spec.NodeName == "" && p.Status.Phase == "Pending" && time.Since(p.Metadata.CreationTimestamp) > schedulerPatience:
		return broken(name+" is Pending, and no scheduler has looked at it", "See that the scheduler it names is running."), true
	}
	for _, container := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if reason := container.State.Waiting.Reason; reason != "" && reason != "ContainerCreating" && reason != "PodInitializing" {
			return broken(name+" cannot start: "+reason, "Read its events and log: kubectl describe pod "+name), true
		}
	}
	return Link{}, false
}

// lacksGPU reads the scheduler's list of reasons. A taint's name may mention GPUs too.
func lacksGPU(message string) bool {
	for reason := range strings.SplitSeq(strings.ToLower(message), ",") {
		if _, resource, found := strings.Cut(reason, "insufficient "); found && (strings.Contains(resource, "gpu") || strings.HasPrefix(resource, "nvidia.com/")) {
			return true
		}
	}
	return false
}
