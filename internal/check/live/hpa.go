package live

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// noMetricFromTrigger is how KEDA's operator words it. The operator can leave a ScaledObject Ready while it
// cannot reach the scaler.
const noMetricFromTrigger = "error when getting metric values"

type autoscaler struct {
	Spec   struct{ MaxReplicas int32 }
	Status struct {
		CurrentReplicas, DesiredReplicas int
		Conditions                       kedaapi.Conditions
	}
}

func (c *cluster) checkHPA(ctx context.Context, o *owner, ownerBroken bool, workload *inferscalev1.Workload) Link {
	name := cmp.Or(o.Status.HPAName, kedaapi.HPAPrefix+o.Name)
	resource := schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
	hpa, err := kube.Fetch[autoscaler](ctx, c.get(resource).Name(name))
	switch {
	case apierrors.IsNotFound(err) && ownerBroken:
		return Link{State: Affected, Detail: "there is no HPA " + name}
	case apierrors.IsNotFound(err):
		return broken("there is no HPA "+name, "KEDA should create it: read its operator's log.")
	case err != nil:
		return unchecked(err)
	}
	return hpa.check(name, o, workload)
}

// check takes a nil workload if inferscale could not be asked.
func (a autoscaler) check(name string, o *owner, workload *inferscalev1.Workload) Link {
	const raise = "Raise maxReplicaCount, or accept the wait."
	asked := workload.GetDesiredReplicas()
	able := a.Status.Conditions.Get("AbleToScale")
	active := a.Status.Conditions.Get("ScalingActive")
	limited := a.Status.Conditions.Get("ScalingLimited")
	isCapped := limited.Status == "True" && limited.Reason == "TooManyReplicas"
	capped := fmt.Sprintf("%s is capped at its maximum of %d", name, a.Spec.MaxReplicas)
	switch {
	case able.Status == "":
		return Link{State: Unchecked, Detail: "the HPA controller has not looked at " + name + " yet"}
	case able.Status == "False":
		return broken(name+": "+able.String(), "See that the scale target exists and has a /scale subresource.")
	case active.Reason == "ScalingDisabled":
		return ok("%s rests while there are no replicas", name)
	case active.Reason == "FailedGetExternalMetric" && strings.Contains(active.Message, noMetricFromTrigger):
		return relayed(name+" gets no metric, because KEDA gets none from the trigger", reachScaler)
	case active.Reason == "FailedGetExternalMetric":
		return relayed(name+": "+active.String(),
			"See that KEDA's metrics server, and no other adapter, serves "+metricsGroup+", and read its log.")
	case active.Status == "False":
		return broken(name+": "+active.String(), "Correct what the message names. No other HPA may select these pods.")
	case o.miscounts():
		detail := fmt.Sprintf("%s wants %d because of the metricType", name, a.Status.DesiredReplicas)
		return Link{State: Affected, Detail: detail}
	case asked > a.Spec.MaxReplicas:
		return broken(fmt.Sprintf("%s, and inferscale asks for %d", capped, asked), raise)
	case isCapped && asked > 0 && o.hasOtherInputs():
		return broken(fmt.Sprintf("%s, and inferscale asks for only %d", capped, asked),
			"Something else wants more: see the other triggers and any scalingModifiers.")
	case isCapped:
		return broken(capped+", and more are wanted", raise)
	}
	return ok("%s has %d and wants %d, of at most %d",
		name, a.Status.CurrentReplicas, a.Status.DesiredReplicas, a.Spec.MaxReplicas)
}
