package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
)

// The waits after a write that was denied, and after one that failed in another way.
const (
	retryDeniedAfter = time.Minute
	retryFailedAfter = 5 * time.Second
)

const exposure = "KEDA may take the busy fleet to zero on an edit, or while it cannot reach inferscale"

var (
	errTurnedOff = errors.New("the annotation " + kedaapi.ForceActivation + " is false, so " + exposure + ": remove it")
	errModifiers = errors.New("a formula in scalingModifiers says when the object is active, so " + exposure +
		": remove it, or raise cooldownPeriod")
)

// forcing is what an object's two annotations say.
type forcing struct {
	// keptBy is the value of KeptAwakeBy, if isMarked.
	keptBy   string
	isMarked bool
	// isOurs and isUsers say who set ForceActivation, if anyone. isOff means that a user set it to false.
	isOurs, isUsers, isOff bool
}

func forcingOf(annotations map[string]string) forcing {
	f := forcing{isOurs: kedaapi.IsKeptAwake(annotations)}
	f.keptBy, f.isMarked = annotations[kedaapi.KeptAwakeBy]
	text, isSet := annotations[kedaapi.ForceActivation]
	isOn, err := strconv.ParseBool(text)
	f.isUsers, f.isOff = isSet && !f.isOurs, err == nil && !isOn
	return f
}

// hasStrayMark reports annotations of ours that no trigger's word can justify.
func (o *owner) hasStrayMark() bool {
	hasOurTrigger := slices.ContainsFunc(o.triggers, func(t ownerTrigger) bool { return t.ours })
	return o.forcing.isMarked && (!o.forcing.isOurs || !o.sleepsOnTriggers || !hasOurTrigger)
}

// hasKeeper reports whether a trigger still names the inferscale that set the annotations.
func (o *owner) hasKeeper() bool {
	namesKeeper := func(t ownerTrigger) bool { return t.ours && t.scalerAddress == o.forcing.keptBy }
	return o.forcing.isOurs && slices.ContainsFunc(o.triggers, namesKeeper)
}

// KeepAwake brings the ScaledObject's annotations in step with the wishes of its triggers. The error is a
// warning for the user, whose text stays the same while its cause lasts. Calls must not be concurrent.
func (w *Workload) KeepAwake(ctx context.Context, wish signal.Wish) error {
	w.wish.Store(uint32(wish))
	isCurrent := w.owners != nil && w.client.reachable() == nil && w.owners.objects.stale() == nil
	if !isCurrent {
		return nil
	}
	if patch, err := w.planAnnotations(w.owners.objects.get(w.name)); patch == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// KEDA writes the object's status at each poll, and the mirror shows that within milliseconds.
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object := w.owners.objects.get(w.name)
		patch, err := w.planAnnotations(object)
		if patch == nil {
			return err
		}
		return w.write(ctx, object, patch)
	})
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// planAnnotations returns no patch if the annotations are right, or if an error says why they cannot be.
func (w *Workload) planAnnotations(object *owner) (patch annotationPatch, err error) {
	if object != nil && object.hasStrayMark() {
		return object.withoutOurs(), nil
	}
	own := object.triggerWith(w.literals)
	if own == nil {
		return patch, nil
	}
	switch wish := w.wishFor(own); {
	case wish == signal.StayAwake && object.sleepsOnFormula:
		err = errModifiers
	case !object.sleepsOnTriggers:
	case wish == signal.StayAwake && object.forcing.isOff:
		err = errTurnedOff
	case wish == signal.StayAwake && !object.forcing.isUsers && !object.hasKeeper():
		patch = annotationPatch{kedaapi.ForceActivation: new(kedaapi.ForcedByUs), kedaapi.KeptAwakeBy: &own.scalerAddress}
	case wish == signal.Sleep && object.forcing.isOurs && w.mayRelease(object, own.scalerAddress):
		patch = object.withoutOurs()
	}
	return patch, err
}

// wishFor returns what this caller wishes for one of the object's triggers, which may be another's.
//
// Anyone can send a trigger's keys, and no object shows the values of its FromEnv keys. So where there are
// any, a wish to stay awake does not count while KEDA says that it finds the trigger inactive.
func (w *Workload) wishFor(t *ownerTrigger) signal.Wish {
	wish := signal.Wish(w.wish.Load()) //nolint:gosec // It was stored from a Wish.
	isDisputed := wish == signal.StayAwake && len(t.variables) > 0 && t.foundInactive
	if t.literals != w.literals || isDisputed {
		return signal.NoWish
	}
	return wish
}

// mayRelease reports whether each trigger that names this inferscale wishes to sleep. Annotations that
// another inferscale has set for the same object are that one's to remove.
func (w *Workload) mayRelease(object *owner, scalerAddress string) bool {
	if object.hasKeeper() && object.forcing.keptBy != scalerAddress {
		return false
	}
	callers := w.owners.callersOf(w.name)
	for i := range object.triggers {
		t := &object.triggers[i]
		strongest := signal.NoWish
		for _, caller := range callers {
			strongest = max(strongest, caller.wishFor(t))
		}
		if t.ours && t.scalerAddress == scalerAddress && strongest != signal.Sleep {
			return false
		}
	}
	return true
}

func (o *owner) withoutOurs() annotationPatch {
	if o.forcing.isOurs {
		return annotationPatch{kedaapi.KeptAwakeBy: nil, kedaapi.ForceActivation: nil}
	}
	return annotationPatch{kedaapi.KeptAwakeBy: nil}
}

// write spaces out the attempts after a failure, and repeats its warning meanwhile.
func (w *Workload) write(ctx context.Context, object *owner, patch annotationPatch) error {
	if time.Now().Before(w.nextWrite) {
		return w.writeFailure
	}
	err := w.client.patchAnnotations(ctx, w.namespace, w.name, object.version, patch)
	if err == nil || apierrors.IsConflict(err) {
		return err
	}
	if _, isQueued := errors.AsType[notSent](err); isQueued {
		return nil // Many objects have woken at once. The next sample asks again.
	}
	cause, wait := explain("patch ScaledObject "+w.name, err), retryFailedAfter
	if apierrors.IsForbidden(err) {
		wait = retryDeniedAfter
		cause = fmt.Errorf("inferscale may not patch scaledobjects in namespace %s: "+
			"install the chart with rbac.patchScaledObjects=true, and see that no admission webhook refuses it", w.namespace)
	}
	w.nextWrite = time.Now().Add(wait)
	if patch[kedaapi.ForceActivation] != nil {
		w.writeFailure = fmt.Errorf("%s, since %w", exposure, cause)
	} else {
		w.writeFailure = fmt.Errorf("the annotation %s keeps the workload awake until it is removed, and %w",
			kedaapi.ForceActivation, cause)
	}
	return w.writeFailure
}

// patchAnnotations names the version that it was planned on, so that it cannot undo what a user has just written.
func (c *Client) patchAnnotations(ctx context.Context, namespace, name, version string, patch annotationPatch) error {
	request := c.api.request(http.MethodPatch, kedaapi.Version).Namespace(namespace).Resource("scaledobjects").Name(name)
	metadata := metadataPatch{ResourceVersion: version, Annotations: patch}
	return c.mergePatch(ctx, namespace, request, metadata, new(kedaapi.Object))
}
