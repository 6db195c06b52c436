package live

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
)

const reachScaler = "See that inferscale runs, that scalerAddress and the TLS settings match it, " +
	"and that the NetworkPolicy admits KEDA."

// triggerFailures are the reasons that KEDA gives for not being ready when a trigger fails.
var triggerFailures = []string{"TriggerError", "PartialTriggerError", "HPAMetricsUnavailable", "ScalingDegraded"}

// owner is a ScaledObject or a ScaledJob.
type owner struct {
	kedaapi.Object

	// report has what the rules for manifests find in it.
	report *check.Report
	// warnings are about the objects that it refers to.
	warnings []string
}

func (o *owner) isJob() bool { return o.Kind == "ScaledJob" }

// miscounts reports whether the HPA takes inferscale's answer for something other than a replica count.
func (o *owner) miscounts() bool {
	return slices.ContainsFunc(o.report.Findings, func(f check.Finding) bool { return f.Rule == check.MetricTypeRule })
}

// hasOtherInputs reports whether anything but inferscale's answer decides the count.
func (o *owner) hasOtherInputs() bool {
	return len(o.Spec.Triggers) > o.report.Triggers || o.Spec.Advanced.ScalingModifiers.Formula != ""
}

// findOwner returns nil if there is none of that name.
func (c *cluster) findOwner(ctx context.Context, name string) (*owner, error) {
	for _, resource := range []string{"scaledobjects", "scaledjobs"} {
		manifest, err := kube.Fetch[json.RawMessage](ctx, c.get(kedaapi.Version.WithResource(resource)).Name(name))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was checked, since the cluster cannot be read "+
				"(see --kubeconfig and --context): %w", err)
		}
		return c.readOwner(ctx, manifest)
	}
	return nil, nil
}

// readOwner checks the manifest together with those of its TriggerAuthentications.
func (c *cluster) readOwner(ctx context.Context, manifest json.RawMessage) (*owner, error) {
	found := new(owner)
	if err := json.Unmarshal(manifest, &found.Object); err != nil {
		return nil, err
	}
	manifests, warnings := c.findAuthentications(ctx, found)
	list, err := json.Marshal(append(manifests, manifest))
	if err != nil {
		return nil, err
	}
	found.report, found.warnings = check.Manifests([]string{"-"}, bytes.NewReader(list)), warnings
	return found, nil
}

func (c *cluster) checkOwner(ctx context.Context, o *owner) Link {
	if pause, found := kedaapi.FindPause(o.Annotations); found {
		command := fmt.Sprintf("kubectl -n %s annotate %s %s %s-",
			c.namespace, o.Kind, o.Name, pause.Annotation)
		return broken("the annotation "+pause.Annotation+" "+pause.Effect, "Remove it: "+command)
	}
	warnings := o.warnings
	for _, finding := range o.report.Findings {
		if finding.Severity == check.Error {
			return broken(finding.Problem+". "+finding.Consequence, finding.Fix)
		}
		if finding.Severity == check.Warning {
			warnings = append(warnings, "Warning: "+finding.Problem+". "+finding.Fix)
		}
	}
	if o.report.Triggers == 0 {
		return broken("it has no inferscale trigger",
			"Add an external-push trigger with scalerAddress and queueSource.")
	}

	var link Link
	ready := o.Status.Conditions.Get("Ready")
	switch {
	case ready.Status != "True" && ready.Reason == "":
		return broken("KEDA has not taken it up", "See that KEDA's operator runs and watches this namespace.")
	case slices.Contains(triggerFailures, ready.Reason):
		link = relayed(ready.String(), reachScaler)
	case ready.Status != "True":
		link = broken(ready.String(), "Correct what KEDA names. If it cannot get the metric: "+reachScaler)
	case o.Status.Conditions.Get("Fallback").Status == "True":
		link = relayed("the trigger fails, so KEDA uses the fallback", reachScaler)
	default:
		return Link{State: OK, Detail: "ready, and not paused", Notes: warnings}
	}
	if warning := c.latestWarning(ctx, o); warning != "" {
		link.Notes = []string{"Latest warning: " + warning}
	}
	link.Notes = append(link.Notes, o.warnings...)
	return link
}

// latestWarning finds the cause that KEDA's conditions leave out, if the user may read events.
func (c *cluster) latestWarning(ctx context.Context, o *owner) (message string) {
	request := c.get(corev1.SchemeGroupVersion.WithResource("events")).
		Param("fieldSelector", "type=Warning,involvedObject.uid="+string(o.UID))
	events, err := kube.Fetch[corev1.EventList](ctx, request)
	if err != nil {
		return ""
	}
	var latest time.Time
	for _, event := range events.Items {
		at := kedaapi.LastSeen(&event)
		if !at.Before(latest) {
			latest, message = at, event.Message
		}
	}
	return message
}
