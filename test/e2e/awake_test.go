//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

func (s *scene) scaledObject() *rig.Object {
	return s.Object("keda.sh/v1alpha1", "ScaledObject", workload)
}

// hasAnnotations compares only the two that keep an object awake.
func (s *scene) hasAnnotations(want keys) error {
	var object struct{ Metadata struct{ Annotations keys } }
	if err := s.scaledObject().Decode(&object); err != nil {
		return err
	}
	got := object.Metadata.Annotations
	maps.DeleteFunc(got, func(name, _ string) bool { return name != kedaapi.ForceActivation && name != kedaapi.KeptAwakeBy })
	if !maps.Equal(got, want) {
		return fmt.Errorf("the annotations are %v, want %v", got, want)
	}
	return nil
}

func (s *scene) awaitAnnotations(want keys) {
	s.t.Helper()
	rig.Eventually(s.t, func() error { return s.hasAnnotations(want) })
}

func (s *scene) keptAwake() keys {
	return keys{kedaapi.ForceActivation: "True", kedaapi.KeptAwakeBy: s.scaler.GRPC}
}

func (s *scene) annotate(name, value string) {
	s.t.Helper()
	rig.Must(s.t, s.scaledObject().Patch(fmt.Sprintf("metadata: {annotations: {%s: %s}}", name, value)))
}

// useCron replaces the object's triggers by one that is not inferscale's.
func (s *scene) useCron() {
	s.t.Helper()
	rig.Must(s.t, s.scaledObject().Patch(
		`spec: {triggers: [{type: cron, metadata: {timezone: UTC, start: "0 0 1 1 *", end: "1 0 1 1 *", desiredReplicas: "1"}}]}`))
}

// Without the annotation, about two edits in five take this fleet to zero.
func TestEditsStopNoBusyPod(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger(), times: noCooldown})
	s.awaitAnnotations(s.keptAwake())
	busy := time.Now()
	for edit := range 25 {
		trigger := q.trigger().with(keys{"unknownHold": fmt.Sprint(10+edit/2, "m")})
		s.scale(scaling{trigger: trigger, times: noCooldown, max: 20 + edit})
		time.Sleep(time.Second)
	}
	resumesScaling(q, replicas, jobs, busy)
	s.awaitAnnotations(nil)
}

func TestUsersOwnAnnotationIsNeverRemoved(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger()})
	s.awaitAnnotations(s.keptAwake())

	s.annotate(kedaapi.ForceActivation, `"false"`)
	s.awaitExplanation("force-activation is false")
	s.annotate(kedaapi.ForceActivation, "null")
	s.awaitAnnotations(s.keptAwake())

	s.annotate(kedaapi.ForceActivation, `"true"`)
	release(jobs...)
	replicas.Await(1)
	s.awaitExplanation("inactive: there is no work")
	s.outlastPolls(cooldown)
	rig.Must(t, s.hasAnnotations(keys{kedaapi.ForceActivation: "true"}))
}

func TestAnnotationYieldsToPausesAndGoesWithTheTrigger(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas := s.run(0, readyAtOnce)
	s.scale(scaling{trigger: q.trigger()})
	q.hold(1)
	s.awaitAnnotations(s.keptAwake())

	s.annotate("autoscaling.keda.sh/paused-replicas", `"0"`)
	replicas.Await(0)
	s.awaitAnnotations(nil)
	s.annotate("autoscaling.keda.sh/paused-replicas", "null")
	s.awaitAnnotations(s.keptAwake())

	s.scale(scaling{trigger: q.trigger(), min: 1})
	s.awaitAnnotations(nil)
	s.scale(scaling{trigger: q.trigger()})
	s.awaitAnnotations(s.keptAwake())

	s.useCron()
	s.awaitAnnotations(nil)
}

// It is not parallel, since the other tests' inferscales would clear the annotation too.
func TestAnnotationIsClearedAfterARestart(t *testing.T) {
	s, q := &scene{Namespace: cluster.Namespace(t), t: t}, newQueue(t, "list")
	s.install("rbac: {namespaces: ["+s.Name+"]}", cluster.APIServer)
	s.run(0, readyAtOnce)
	s.scale(scaling{trigger: q.trigger()})
	q.hold(1)
	s.awaitAnnotations(s.keptAwake())

	s.scaler.Kill()
	s.useCron()
	rig.Must(t, s.hasAnnotations(s.keptAwake()))
	s.scaler.Restart()
	s.awaitAnnotations(nil)
}

// It is not parallel, since the command clears the whole cluster.
func TestManualsCommandClearsTheAnnotation(t *testing.T) {
	page, err := os.ReadFile("../../docs/start/install.md")
	rig.Must(t, err)
	_, section, _ := strings.Cut(string(page), "### Uninstalling")
	command := strings.TrimPrefix(strings.Split(section, "```")[1], "sh")

	s := &scene{Namespace: cluster.Namespace(t), t: t}
	for value, want := range map[string]keys{"True": nil, "true": {kedaapi.ForceActivation: "true", kedaapi.KeptAwakeBy: "gone:6000"}} {
		s.Apply(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: %s, annotations: %s},
  spec: {scaleTargetRef: {name: missing}, triggers: [{type: external, metadata: {scalerAddress: "gone:6000"}}]}}`,
			workload, rig.JSON(keys{kedaapi.ForceActivation: value, kedaapi.KeptAwakeBy: "gone:6000"}))
		_, err := cluster.Run("sh", "-c", command)
		rig.Must(t, err)
		rig.Must(t, s.hasAnnotations(want))
	}
}

func TestObjectSleepsOnlyWhenAllItsTriggersDo(t *testing.T) {
	t.Parallel()
	s, first, second := newScene(t, ""), newQueue(t, "list"), newQueue(t, "list")
	s.run(0, readyAtOnce)
	s.applyTriggers(workload, "", s.ours(first.trigger()), kedaTrigger{Name: "second", Type: "external-push", Metadata: s.ours(second.trigger()).Metadata})
	second.hold(1)
	s.awaitAnnotations(s.keptAwake())
	for began := time.Now(); time.Since(began) < outlast; time.Sleep(100 * time.Millisecond) {
		rig.Must(t, s.hasAnnotations(s.keptAwake()))
	}
	rig.Must(t, second.client.Del(t.Context(), "jobs").Err())
	s.awaitAnnotations(nil)
}

func TestCallerCannotPinAnothersFleet(t *testing.T) {
	t.Parallel()
	for _, urlKey := range []string{"redisURL", "redisURLFromEnv"} {
		t.Run(urlKey, func(t *testing.T) {
			t.Parallel()
			s, genuine, forged := newScene(t, ""), newQueue(t, "list"), newQueue(t, "list")
			replicas := s.run(0, readyAtOnce)
			rig.Must(t, s.Object("apps/v1", "Deployment", workload).Patch(fmt.Sprintf(
				"spec: {template: {spec: {containers: [{name: main, image: none, env: [{name: URL, value: %q}]}]}}}", genuine.server.Addr)))
			trigger := s.ours(genuine.trigger()).Metadata
			if urlKey != "redisURL" {
				delete(trigger, "redisURL")
				trigger[urlKey] = "URL"
			}
			s.await(s.scale(scaling{trigger: trigger}), "Active", "False")

			forged.hold(3)
			call := &externalscaler.ScaledObjectRef{
				Namespace: s.Name, Name: workload, ScalerMetadata: trigger.with(keys{urlKey: forged.server.Addr}),
			}
			client := s.asKEDA()
			rig.Eventually(t, func() error {
				answer, err := client.IsActive(t.Context(), call)
				return contains(fmt.Sprint(answer.GetResult(), err), "true")
			})
			s.outlastPolls(0)
			rig.Must(t, s.hasAnnotations(nil))
			replicas.Stayed(time.Time{}, 0, 0)

			genuine.hold(1)
			s.awaitAnnotations(s.keptAwake())
		})
	}
}

func TestWithoutTheRightAZeroingIsCounted(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, "rbac: {admissionPolicy: false}"), newQueue(t, "list")
	// Pods that were replaced and ready between two samples would leave no sign of it.
	replicas := s.run(0, func(ctx context.Context, pod *rig.Pod) {
		time.Sleep(1500 * time.Millisecond)
		readyAtOnce(ctx, pod)
	})
	s.scale(scaling{trigger: q.trigger(), times: noCooldown})
	q.hold(4)
	s.awaitExplanation("rbac.patchScaledObjects=true")
	s.awaitReadyPods(4)

	// KEDA's fault is a race, so edits go on until it has happened.
	busy, edits := time.Now(), 0
	rig.Eventually(t, func() error {
		for _, change := range replicas.Since(busy) {
			if change.Replicas == 0 {
				return nil
			}
		}
		edits++
		s.scale(scaling{trigger: q.trigger(), times: noCooldown, max: 20 + edits})
		time.Sleep(time.Second / 2)
		return fmt.Errorf("KEDA has kept the fleet through %d edits", edits)
	})
	s.awaitExplanation("KEDA took the fleet to zero while it was active")
	page, err := s.scaler.Get("/metrics")
	rig.Must(t, err)
	rig.Must(t, contains(page, fmt.Sprintf("inferscale_zeroed_while_active_total{name=%q,namespace=%q} 1\n", workload, s.Name)))
	replicas.Await(4)
}

func TestPolicyAllowsOnlyOurAnnotations(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	s.run(0, readyAtOnce)
	s.scale(scaling{trigger: q.trigger()})
	s.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: none}]}}`)
	s.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: dressed, labels: {a: b}, annotations: {a: b}}, spec: {containers: [{name: main, image: none}]}}`)
	for name, release := range map[string]string{"own": "inferscale", "other": "other"} {
		s.Apply(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: none}]},
  metadata: {name: %s, labels: {app.kubernetes.io/name: inferscale, app.kubernetes.io/instance: %s}}}`, name, release)
	}
	client, err := dynamic.NewForConfig(cluster.Config(cluster.APIServer, s.release.Token()))
	rig.Must(t, err)
	resources := map[string]schema.GroupVersionResource{
		"pod": {Version: "v1", Resource: "pods"}, "scaledobject": kedaapi.Version.WithResource("scaledobjects"),
	}
	patch := func(object, change string) error {
		kind, name, _ := strings.Cut(object, "/")
		_, err := client.Resource(resources[kind]).Namespace(s.Name).Patch(t.Context(), name, types.MergePatchType,
			[]byte("{"+change+"}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	const (
		object, denied = "scaledobject/" + workload, "inferscale may change only its own annotations"
		cost           = `"controller.kubernetes.io/pod-deletion-cost": "5"`
		force          = `"autoscaling.keda.sh/force-activation": "True", "inferscale/kept-awake-by": "a"`
		label          = `"metadata": {"labels": {"` + serviceLabel + `": "Helm"}}`
		image          = `"spec": {"containers": [{"name": "main", "image": "other"}]}`
	)
	annotations := func(text string) string { return `"metadata": {"annotations": {` + text + `}}` }
	for _, forbidden := range [][2]string{
		{"pod/bare", image},
		{"pod/bare", label},
		{"pod/other", label},
		{"pod/own", image},
		{"pod/own", `"metadata": {"labels": {"app.kubernetes.io/name": null}}`},
		{object, label},
		{"pod/bare", image + "," + annotations(cost)},
		{"pod/bare", `"spec": {"activeDeadlineSeconds": 1}`},
		{"pod/bare", `"metadata": {"labels": {"app": "worker"}}`},
		{"pod/bare", `"metadata": {"finalizers": ["example.com/hold"]}`},
		{"pod/bare", `"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}]}`},
		{"pod/bare", annotations(force)},
		{"pod/dressed", `"metadata": {"labels": null}`},
		{"pod/dressed", annotations(`"a": null`)},
		{"pod/dressed", annotations(`"a": "c"`)},
		{object, `"spec": {"triggers": [{"type": "cpu", "metricType": "Utilization", "metadata": {"value": "1"}}]}`},
		{object, `"spec": {"maxReplicaCount": 1},` + annotations(force)},
		{object, annotations(`"autoscaling.keda.sh/paused-replicas": "0"`)},
		{object, annotations(cost)},
	} {
		// The API server takes a moment to load a new policy.
		rig.Eventually(t, func() error { return contains(fmt.Sprint(patch(forbidden[0], forbidden[1])), denied) })
	}
	for _, allowed := range [][2]string{{"pod/bare", cost}, {"pod/dressed", cost}, {object, force}} {
		rig.Must(t, patch(allowed[0], annotations(allowed[1])))
	}
	rig.Must(t, patch("pod/own", label))
	// The policy binds nobody else.
	rig.Must(t, s.Object("v1", "Pod", "bare").Patch("{"+image+"}"))
}
