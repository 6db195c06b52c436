//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/state"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestTheChartsRightsKeepStateInConfigMapsAndTouchNoOther(t *testing.T) {
	t.Parallel()
	n := cluster.Namespace(t)
	release := n.Install(fmt.Sprintf("{rbac: {namespaces: [%s]}}", n.Name))
	client, err := kube.New(cluster.Config(cluster.APIServer, release.Token()), catalog.Schema(), zap.NewNop())
	rig.Must(t, err)
	defer client.Close()
	store, want := client.StateStore(n.Name, "inferscale-state"), state.Entries{}
	expect := func(configMaps int) {
		t.Helper()
		got, err := store.Load(t.Context())
		rig.Must(t, err)
		found := 0
		for _, object := range n.List("v1", "ConfigMap") {
			if object.GetLabels()["inferscale/state"] != "" {
				found++
			}
		}
		if !maps.EqualFunc(got, want, bytes.Equal) || found != configMaps {
			t.Fatalf("%d ConfigMaps hold %v, want %d with %v", found, got, configMaps, want)
		}
	}
	keyIn := func(group string, number int) string { return fmt.Sprintf("%s%030x", group, number) }

	// These take more than one page of a list. A write leaves the group's other entries alone.
	const groups = 40
	for i := range 2 * groups {
		group := state.Group(state.Groups - 1 - i%groups)
		want[keyIn(group, i)] = []byte{0, byte(i)}
		rig.Eventually(t, func() error { return store.Save(t.Context(), group, state.Entries{keyIn(group, i): {0, byte(i)}}) })
	}
	expect(groups)

	for _, number := range []int{0, groups} {
		delete(want, keyIn("ff", number))
		rig.Must(t, store.Save(t.Context(), "ff", state.Entries{keyIn("ff", number): nil}))
	}
	rig.Must(t, store.Save(t.Context(), "00", state.Entries{keyIn("00", 0): nil}))
	expect(groups - 1)

	err = client.StateStore(n.Name, "other").Save(t.Context(), "00", state.Entries{keyIn("00", 0): {1}})
	rig.Must(t, contains(fmt.Sprint(err), "may not patch ConfigMaps"))
}

func TestASuccessorGoesOnFromTheLeadersState(t *testing.T) {
	t.Parallel()
	p := newPair(t, "patchPods: false", func(*rig.Namespace) {})
	explain := func(replica *rig.Scaler) *inferscalev1.Workload {
		workload := new(inferscalev1.Workload)
		rig.Eventually(t, func() error {
			output, err := cluster.Run("inferscale", "explain", "-o", "json", "--address="+replica.GRPC, p.Name+"/pinned")
			if err != nil {
				return err
			}
			rig.Must(t, protojson.Unmarshal([]byte(output), workload))
			return contains(output, "learningSinceTime")
		})
		return workload
	}
	before := explain(p.replicas[0]).GetTriggers()[0].GetLearningSinceTime().AsTime()
	p.replicas[0].Terminate(t.Context())
	if after := explain(p.replicas[1]).GetTriggers()[0].GetLearningSinceTime().AsTime(); !after.Equal(before) {
		t.Errorf("it had learned since %s, and now since %s", before, after)
	}
}
