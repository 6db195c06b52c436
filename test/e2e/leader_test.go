//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	serviceLabel = "app.kubernetes.io/managed-by"
	// outlastLease is longer than a standby waits for a silent leader.
	outlastLease = 20 * time.Second
)

// pair is two replicas that stand for one Lease. Each has its own path to the API server, and the first starts first.
type pair struct {
	*rig.Namespace
	t        *testing.T
	pods     []string
	paths    []*rig.Proxy
	replicas []*rig.Scaler
}

// newPair gives them a workloads file, so that a replica which leads has something to export.
func newPair(t *testing.T, rbac string, prepare func(*rig.Namespace)) *pair {
	p := &pair{Namespace: cluster.Namespace(t), t: t}
	release := p.Install(fmt.Sprintf("{rbac: {namespaces: [%s], %s}, workloads: [{namespace: %[1]s, name: pinned, trigger: %[3]s}]}",
		p.Name, rbac, rig.JSON(newQueue(t, "list").trigger())))
	prepare(p.Namespace)
	rig.Eventually(t, func() error {
		if p.pods = p.labelled(); len(p.pods) != 2 {
			return fmt.Errorf("the pods are %v", p.pods)
		}
		return nil
	})
	for _, pod := range p.pods {
		path := cluster.Proxy(t, cluster.APIServer)
		p.paths, p.replicas = append(p.paths, path), append(p.replicas, release.StartIn(pod, path.Address))
	}
	return p
}

func (p *pair) labelled() (names []string) {
	for _, pod := range p.List("v1", "Pod") {
		if pod.GetLabels()[serviceLabel] == "Helm" {
			names = append(names, pod.GetName())
		}
	}
	return names
}

// areLeading returns nil if just these replicas have the Service's label and export the workload.
func (p *pair) areLeading(indexes ...int) error {
	labelled := p.labelled()
	for i, replica := range p.replicas {
		page, _ := replica.Get("/metrics") // One that has stopped exports nothing.
		want, exports := slices.Contains(indexes, i), strings.Contains(page, `name="pinned"`)
		if exports != want || slices.Contains(labelled, p.pods[i]) != want {
			return fmt.Errorf("%s exports: %t, and the label is on %v", p.pods[i], exports, labelled)
		}
	}
	return nil
}

func (p *pair) awaitLeaders(indexes ...int) {
	p.t.Helper()
	rig.Eventually(p.t, func() error { return p.areLeading(indexes...) })
}

func (p *pair) awaitRestart(index int) {
	p.t.Helper()
	rig.Eventually(p.t, func() error {
		if !p.replicas[index].Exited() {
			return errors.New("the deposed replica still runs")
		}
		return nil
	})
	p.replicas[index].Restart()
}

func TestLeaderOutlastsAnOutageButNotARival(t *testing.T) {
	t.Parallel()
	p := newPair(t, "patchPods: false, patchScaledObjects: false", func(*rig.Namespace) {})
	p.awaitLeaders(0)
	_, err := cluster.Run("inferscale", "explain", "--address="+p.replicas[1].GRPC)
	rig.Must(t, contains(fmt.Sprint(err), p.pods[0]+" leads"))

	p.paths[0].Cut()
	p.paths[1].Cut()
	time.Sleep(outlastLease)
	rig.Must(t, p.areLeading(0))
	// The standby is back first, and finds a Lease that nobody has renewed.
	p.paths[1].Restore()
	time.Sleep(4 * time.Second)
	p.paths[0].Restore()
	time.Sleep(outlastLease)
	rig.Must(t, p.areLeading(0))

	p.paths[0].Cut()
	rig.Eventually(t, func() error { return contains(fmt.Sprint(p.labelled()), "["+p.pods[1]+"]") })
	p.paths[0].Restore()
	p.awaitLeaders(1)
	p.awaitRestart(0)
	rig.Must(t, p.areLeading(1))
}

func TestReplicasThatAreDeniedTheElectionAllAnswer(t *testing.T) {
	t.Parallel()
	const (
		leases = `{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}`
		pods   = `{apiGroups: [""], resources: [pods], verbs: [get, patch]}`
		role   = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: mine}, rules: [%s]}`
	)
	for name, granted := range map[string]string{"nothing": "", "pods": pods, "leases": leases} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, "create: false", func(n *rig.Namespace) {
				n.Apply(role, granted)
				n.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: mine},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mine}, subjects: [{kind: ServiceAccount, name: inferscale}]}`)
			})
			p.awaitLeaders(0, 1)

			p.Apply(role, leases+","+pods)
			rig.Eventually(t, func() error {
				if p.areLeading(0) == nil {
					return nil
				}
				return p.areLeading(1)
			})
		})
	}
}

// Such a policy answers 422, and not 403.
func TestAPolicyThatRequiresTheLabelDoesNotLeaveTheServiceWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	p := newPair(t, "patchPods: false", func(n *rig.Namespace) {
		cluster.Apply(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: labels},
  spec: {validations: [{expression: "'%s' in object.metadata.labels"}],
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]}}}`, serviceLabel)
		cluster.Apply(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: labels},
  spec: {policyName: labels, validationActions: [Deny],
    matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}}}`, n.Name)
		// The API server takes a moment to enforce a policy.
		time.Sleep(5 * time.Second)
	})
	// Once a replica leads it keeps the label, which the policy allows, so the election then goes ahead.
	rig.Eventually(t, func() error {
		page, _ := p.replicas[0].Get("/metrics")
		other, _ := p.replicas[1].Get("/metrics")
		return contains(page+other, `name="pinned"`)
	})
}
