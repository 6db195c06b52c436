package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/inferscale/inferscale/internal/check"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	metricsGroup      = "external.metrics.k8s.io"
	metricsAPIService = "v1beta1." + metricsGroup

	reachScaler = "See that inferscale runs, that scalerAddress and the TLS settings match it, and that the NetworkPolicy admits KEDA."
)

// owner is a ScaledObject or a ScaledJob.
type owner struct {
	manifest json.RawMessage

	Kind     string
	Metadata struct {
		Name, UID   string
		Annotations map[string]string
	}
	Spec   struct{ ScaleTargetRef struct{ Name string } }
	Status struct {
		Conditions      conditions
		HPAName         string
		ScaleTargetGVKR struct{ Group, Version, Kind, Resource string }
	}
}

func (o *owner) isJob() bool { return o.Kind == "ScaledJob" }

// findOwner returns nil if there is none of that name.
func (c *cluster) findOwner(ctx context.Context, name string) (*owner, error) {
	for _, resource := range []string{"scaledobjects", "scaledjobs"} {
		found := new(owner)
		err := c.get(ctx, &found.manifest, c.path("keda.sh", "v1alpha1", resource, name), nil)
		if err == nil {
			return found, json.Unmarshal(found.manifest, found)
		}
		if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("nothing was checked, since the cluster cannot be read (see --kubeconfig and --context): %w", err)
		}
	}
	return nil, nil
}

// checkMetricsAPI calls the API itself, which any user may. The APIService only adds the reason.
func (c *cluster) checkMetricsAPI(ctx context.Context) Link {
	var service struct {
		Spec struct {
			Service struct{ Namespace, Name string }
		}
		Status struct{ Conditions conditions }
	}
	registered := c.get(ctx, &service, "/apis/apiregistration.k8s.io/v1/apiservices/"+metricsAPIService, nil) == nil
	available := service.Status.Conditions.get("Available")
	const fix = "The HPA cannot read any metric. See that KEDA's metrics server runs and that the API server can reach it: " +
		"kubectl describe apiservice " + metricsAPIService

	switch err := c.get(ctx, new(struct{}), "/apis/"+metricsGroup+"/v1beta1", nil); {
	case available.Status == "False":
		return broken(metricsGroup+" does not answer: "+available.String(), fix)
	case hidden(err):
		return unchecked(err)
	case apierrors.IsNotFound(err) && !registered:
		return broken(metricsGroup+" is not registered", "Install KEDA, with its metrics server.")
	case err != nil:
		return broken(metricsGroup+" does not answer: "+err.Error(), fix)
	case registered:
		return ok("%s answers from %s/%s", metricsGroup, service.Spec.Service.Namespace, service.Spec.Service.Name)
	}
	return ok("%s answers", metricsGroup)
}

func (c *cluster) checkOwner(ctx context.Context, o *owner) Link {
	if link, found := c.checkPause(o); found {
		return link
	}
	report := check.Manifests([]string{"-"}, bytes.NewReader(o.manifest))
	for _, finding := range report.Findings {
		if finding.Severity == check.Error {
			return broken(finding.Problem+". "+finding.Consequence, finding.Fix)
		}
	}
	if report.Triggers == 0 {
		return broken("it has no inferscale trigger", "Add an external-push trigger with scalerAddress and queueSource.")
	}

	var link Link
	switch ready, fallback := o.Status.Conditions.get("Ready"), o.Status.Conditions.get("Fallback"); {
	case ready.Status != "True" && ready.Reason == "":
		return broken("KEDA has not taken it up", "See that KEDA's operator runs and watches this namespace.")
	case ready.Reason == "TriggerError", ready.Reason == "PartialTriggerError", ready.Reason == "HPAMetricsUnavailable", ready.Reason == "ScalingDegraded":
		link = relayed(ready.String(), reachScaler)
	case ready.Status != "True":
		link = broken(ready.String(), "Correct what KEDA names. If it cannot get the metric: "+reachScaler)
	case fallback.Status == "True":
		link = relayed("the trigger fails, so KEDA uses the fallback", reachScaler)
	default:
		link = ok("ready, and not paused")
		for _, finding := range report.Findings {
			if finding.Severity == check.Warning {
				link.Notes = append(link.Notes, "Warning: "+finding.Problem+". "+finding.Fix)
			}
		}
		return link
	}
	if warning := c.latestWarning(ctx, o); warning != "" {
		link.Notes = []string{"Latest warning: " + warning}
	}
	return link
}

func (c *cluster) checkPause(o *owner) (Link, bool) {
	for _, pause := range []struct{ name, effect string }{
		{"paused-replicas", "holds it at a fixed count"},
		{"paused", "stops all scaling"},
		{"paused-scale-out", "stops it from growing"},
		{"paused-scale-in", "stops it from shrinking"},
		{"force-activation", "keeps it awake"},
	} {
		name := "autoscaling.keda.sh/" + pause.name
		text, found := o.Metadata.Annotations[name]
		// KEDA takes any value but a readable false as true.
		if on, err := strconv.ParseBool(text); found && (on || err != nil || pause.name == "paused-replicas") {
			return broken("the annotation "+name+" "+pause.effect,
				fmt.Sprintf("Remove it: kubectl -n %s annotate %s %s %s-", c.namespace, o.Kind, o.Metadata.Name, name)), true
		}
	}
	return Link{}, false
}

// latestWarning finds the cause that KEDA's conditions leave out, if the user may read events.
func (c *cluster) latestWarning(ctx context.Context, o *owner) (message string) {
	var events struct {
		Items []struct {
			Message                  string
			LastTimestamp, EventTime time.Time
			Series                   struct{ LastObservedTime time.Time }
		}
	}
	query := url.Values{"fieldSelector": {"type=Warning,involvedObject.uid=" + o.Metadata.UID}}
	if c.get(ctx, &events, c.path("", "v1", "events"), query) != nil {
		return ""
	}
	var latest time.Time
	for _, event := range events.Items {
		if at := cmp.Or(event.Series.LastObservedTime, event.LastTimestamp, event.EventTime); !at.Before(latest) {
			latest, message = at, event.Message
		}
	}
	return message
}

func (c *cluster) checkHPA(ctx context.Context, o *owner, ownerBroken bool, workload *inferscalev1.Workload) Link {
	var hpa struct {
		Spec   struct{ MaxReplicas int32 }
		Status struct {
			CurrentReplicas, DesiredReplicas int
			Conditions                       conditions
		}
	}
	name := cmp.Or(o.Status.HPAName, "keda-hpa-"+o.Metadata.Name)
	switch err := c.get(ctx, &hpa, c.path("autoscaling", "v2", "horizontalpodautoscalers", name), nil); {
	case apierrors.IsNotFound(err) && ownerBroken:
		return Link{State: Affected, Detail: "there is no HPA " + name}
	case apierrors.IsNotFound(err):
		return broken("there is no HPA "+name, "KEDA should create it: read its operator's log.")
	case err != nil:
		return unchecked(err)
	}

	const raise = "Raise maxReplicaCount, or accept the wait."
	able, active := hpa.Status.Conditions.get("AbleToScale"), hpa.Status.Conditions.get("ScalingActive")
	limited := hpa.Status.Conditions.get("ScalingLimited")
	switch {
	case able.Status == "":
		return Link{State: Unchecked, Detail: "the HPA controller has not looked at " + name + " yet"}
	case able.Status == "False":
		return broken(name+": "+able.String(), "See that the scale target exists and has a /scale subresource.")
	case active.Reason == "ScalingDisabled":
		return ok("%s rests while there are no replicas", name)
	case active.Reason == "FailedGetExternalMetric" && strings.Contains(active.Message, "error when getting metric values"):
		// These are the words of KEDA's operator, which can leave a ScaledObject Ready while it cannot reach the scaler.
		return relayed(name+" gets no metric, because KEDA gets none from the trigger", reachScaler)
	case active.Reason == "FailedGetExternalMetric":
		return relayed(name+": "+active.String(), "See that KEDA's metrics server, and no other adapter, serves "+metricsGroup+", and read its log.")
	case active.Status == "False":
		return broken(name+": "+active.String(), "Correct what the message names. No other HPA may select these pods.")
	case workload.GetDesiredReplicas() > hpa.Spec.MaxReplicas:
		return broken(fmt.Sprintf("%s is capped at its maximum of %d, and inferscale asks for %d", name, hpa.Spec.MaxReplicas, workload.GetDesiredReplicas()), raise)
	case limited.Status == "True" && limited.Reason == "TooManyReplicas":
		return broken(fmt.Sprintf("%s is capped at its maximum of %d, and more are wanted", name, hpa.Spec.MaxReplicas), raise)
	}
	return ok("%s has %d and wants %d, of at most %d", name, hpa.Status.CurrentReplicas, hpa.Status.DesiredReplicas, hpa.Spec.MaxReplicas)
}
