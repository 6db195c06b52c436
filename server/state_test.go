package server_test

import (
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

func TestAShutdownSavesWhatTheNextStartGoesOnFrom(t *testing.T) {
	redis, options := redistest.Start(t), server.Options{StateDir: t.TempDir()}
	ref := listRef(redis, "jobs")
	learningSince := func() string {
		s := servertest.Start(t, options)
		defer s.Stop()
		s.Await(ref, 0, false)
		request := &inferscalev1.GetWorkloadRequest{Namespace: ref.GetNamespace(), Name: ref.GetName()}
		reply, err := inferscalev1.NewInspectClient(s.Conn).GetWorkload(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return reply.GetWorkload().GetTriggers()[0].GetLearningSinceTime().AsTime().String()
	}
	first, second := learningSince(), learningSince()
	options.StateDir = ""
	if withoutState := learningSince(); second != first || withoutState == first {
		t.Errorf("it has learned since %s, then since %s, and without state since %s", first, second, withoutState)
	}
}

func TestAPlaceForStateThatCannotWorkIsRefused(t *testing.T) {
	for fix, options := range map[string]server.Options{
		"give one":           {StateDir: t.TempDir(), StateNamespace: "inferscale"},
		"or use --state-dir": {StateNamespace: "inferscale"},
	} {
		if _, err := server.New(options); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("got %v, want %q", err, fix)
		}
	}
}
