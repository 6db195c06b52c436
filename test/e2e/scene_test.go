//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// workload names the scale target and the KEDA object of each scene.
	workload = "worker"
	cooldown = 5 * time.Second
	// To show that a fleet does not go to zero, KEDA's cooldown must pass as well as inferscale's.
	bothCooldowns = cooldown + setup.CooldownPeriod
	// outlast is longer than inferscale's cooldown and several turns of each loop together. It is for where KEDA
	// makes no call that outlastPolls could count.
	outlast     = 15 * time.Second
	outlastKEDA = outlast + setup.CooldownPeriod
)

// kedaTimes are the examples'.
var kedaTimes = fmt.Sprintf("pollingInterval: %.0f\n  cooldownPeriod: %.0f", setup.PollingInterval.Seconds(), setup.CooldownPeriod.Seconds())

// noCooldown leaves a busy fleet with no protection but inferscale's.
const noCooldown = "pollingInterval: 2\n  cooldownPeriod: 0"

// keys is a trigger's metadata.
type keys map[string]string

func (k keys) with(more keys) keys {
	all := maps.Clone(k)
	maps.Copy(all, more)
	return all
}

// scene is one test's namespace, with its own installation of the chart.
type scene struct {
	*rig.Namespace
	t       testing.TB
	release *rig.Release
	scaler  *rig.Scaler
}

// newScene installs the chart with the given values, and starts one replica.
func newScene(t testing.TB, values string) *scene {
	t.Helper()
	s := &scene{Namespace: cluster.Namespace(t), t: t}
	s.install(values, cluster.APIServer)
	return s
}

func (s *scene) install(values, apiServer string) {
	s.t.Helper()
	s.release = s.Install(values)
	s.scaler = s.release.Start(apiServer)
}

func podTemplate(name, node string) string {
	return fmt.Sprintf(`{metadata: {labels: {app: %s}}, spec: {nodeName: %q, terminationGracePeriodSeconds: 600, containers: [{name: main, image: none}]}}`, name, node)
}

func deploy(n *rig.Namespace, kind, name string, replicas int) *rig.Object {
	return n.Apply(`
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec: {replicas: %d, selector: {matchLabels: {app: %[2]s}}, template: %[4]s}`, kind, name, replicas, podTemplate(name, rig.Node))
}

// run creates the scene's Deployment.
func (s *scene) run(replicas int, container rig.Container) *rig.History {
	s.t.Helper()
	s.Kubelet(container)
	return s.Record(deploy(s.Namespace, "Deployment", workload, replicas))
}

// scaling is what varies between the scenes' ScaledObjects.
type scaling struct {
	trigger keys
	// min and max bound the replicas. max is 50 if left out.
	min, max int
	// address is the scene's inferscale if left out.
	address string
	// authentication names a TriggerAuthentication.
	authentication string
	// targetKind holds the apiVersion and kind fields of a target that is no Deployment.
	targetKind string
	// times replaces kedaTimes.
	times string
}

// scale creates a ScaledObject shaped like the examples', with no limit on the HPA's pace, so that
// inferscale's answer alone decides the replicas. It waits until KEDA has taken it up.
func (s *scene) scale(options scaling) *rig.Object {
	s.t.Helper()
	trigger := keys{"scalerAddress": cmp.Or(options.address, s.scaler.GRPC), "scaleDownCooldown": cooldown.String()}.with(options.trigger)
	authentication := ""
	if options.authentication != "" {
		authentication = "authenticationRef: {name: " + options.authentication + "}"
	}
	object := s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s, %s}
  minReplicaCount: %d
  maxReplicaCount: %d
  %s
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp: {policies: [{type: Pods, value: 100, periodSeconds: 1}]}
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: external-push
      metadata: %s
      %s`, workload, options.targetKind, options.min, cmp.Or(options.max, 50), cmp.Or(options.times, kedaTimes),
		rig.JSON(trigger), authentication)
	rig.Eventually(s.t, func() error { return isTakenUp(object) })
	return object
}

// isTakenUp also accepts an object whose trigger fails, which is ready only for the moment before its first poll.
func isTakenUp(object *rig.Object) error {
	conditions, err := object.Conditions()
	if err != nil {
		return err
	}
	ready := conditions.Get("Ready")
	if ready.Status != "True" && !strings.HasSuffix(ready.Reason, "TriggerError") {
		return fmt.Errorf("KEDA has not taken up %s: %+v", object.Name, ready)
	}
	return nil
}

// asKEDA returns a client that makes KEDA's calls to the scene's inferscale.
func (s *scene) asKEDA() externalscaler.ExternalScalerClient {
	s.t.Helper()
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	connection, err := grpc.NewClient(s.scaler.GRPC, plaintext, grpc.WithNoProxy())
	rig.Must(s.t, err)
	s.t.Cleanup(func() { connection.Close() })
	return externalscaler.NewExternalScalerClient(connection)
}

func (s *scene) await(object *rig.Object, condition, status string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error { return object.Has(condition, status) })
}

// outlastPolls gives something the chance to go wrong. It lets a cooldown pass, and then waits until KEDA and the
// HPA have asked for the count several times more, however long a busy machine makes that take.
func (s *scene) outlastPolls(cooldown time.Duration) {
	s.t.Helper()
	const polls = 6
	time.Sleep(cooldown)
	wanted := s.countPolls() + polls
	rig.Eventually(s.t, func() error {
		if left := wanted - s.countPolls(); left > 0 {
			return fmt.Errorf("KEDA has yet to make %d of %d polls", left, polls)
		}
		return nil
	})
}

var pollsMade = regexp.MustCompile(`grpc_server_started_total{grpc_method="GetMetrics".*} (\d+)`)

func (s *scene) countPolls() (polls int) {
	s.t.Helper()
	page, err := s.scaler.Get("/metrics")
	rig.Must(s.t, err)
	if match := pollsMade.FindStringSubmatch(page); match != nil {
		polls, err = strconv.Atoi(match[1])
		rig.Must(s.t, err)
	}
	return polls
}

func (s *scene) awaitReadyPods(want int) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		var deployment struct {
			Status struct{ Replicas, ReadyReplicas int }
		}
		if err := s.Object("apps/v1", "Deployment", workload).Decode(&deployment); err != nil {
			return err
		}
		if got := deployment.Status; got.Replicas != want || got.ReadyReplicas != want {
			return fmt.Errorf("%d of %d pods are ready, want %d", got.ReadyReplicas, got.Replicas, want)
		}
		return nil
	})
}

// awaitExplanation waits until inferscale explain mentions some text.
func (s *scene) awaitExplanation(text string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		output, err := cluster.Run("inferscale", "explain", s.Name+"/"+workload, "--address", s.scaler.GRPC, "--output", "json")
		return cmp.Or(err, contains(output, text))
	})
}

// awaitEvent waits until KEDA has shown some text to the user.
func (s *scene) awaitEvent(text string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		var messages []string
		for _, event := range s.List("v1", "Event") {
			messages = append(messages, fmt.Sprint(event.Object["message"]))
		}
		return contains(strings.Join(messages, "\n"), text)
	})
}

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in:\n%s", part, text)
	}
	return nil
}
