package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	setsBoth     = `{"autoscaling.keda.sh/force-activation":"True","inferscale/kept-awake-by":"here"}`
	removesBoth  = `{"autoscaling.keda.sh/force-activation":null,"inferscale/kept-awake-by":null}`
	removesMark  = `{"inferscale/kept-awake-by":null}`
	keptByOther  = `{"autoscaling.keda.sh/force-activation":"True","inferscale/kept-awake-by":"there"}`
	takenOver    = `{"autoscaling.keda.sh/force-activation":"true","inferscale/kept-awake-by":"here"}`
	hereTrigger  = `{"type":"external-push","metadata":{"scalerAddress":"here","queueSource":"redis"}}`
	thereTrigger = `{"type":"external-push","metadata":{"scalerAddress":"there","queueSource":"redis"}}`
	otherQueue   = `{"type":"external-push","metadata":{"scalerAddress":"here","queueSource":"rabbitmq"}}`
)

// serveObject replaces the server's ScaledObject, and returns the annotations of each patch that it gets.
func (s *faultyServer) serveObject(annotations, spec, triggers string, patchCode int) (patches *[]string) {
	object := fmt.Sprintf(`{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject",
		"metadata":{"namespace":"ml","name":"worker","resourceVersion":"2","annotations":%s},
		"spec":{%s"scaleTargetRef":{"name":"worker"},"triggers":[%s]}}`, cmp.Or(annotations, "{}"), spec, cmp.Or(triggers, hereTrigger))
	patches = new([]string)
	s.fault = func(r *http.Request) (int, string) {
		switch {
		case r.Method == http.MethodPatch:
			var patch struct {
				Metadata struct{ Annotations json.RawMessage }
			}
			body, _ := io.ReadAll(r.Body)
			_ = json.Unmarshal(body, &patch)
			s.change(func() { *patches = append(*patches, string(patch.Metadata.Annotations)) })
			return patchCode, object
		case strings.HasSuffix(r.URL.Path, "/scaledobjects") && !r.URL.Query().Has("watch"):
			return http.StatusOK, `{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObjectList","items":[` + object + `]}`
		}
		return 0, ""
	}
	return patches
}

func followHere(t *testing.T, c *Client) *Workload {
	t.Helper()
	w := c.Follow(Ref{Namespace: "ml", Name: "worker", Metadata: map[string]string{"scalerAddress": "here", "queueSource": "redis"}})
	expectKnown(t, w, 0, 0)
	return w
}

func TestAnnotationsFollowTheWish(t *testing.T) {
	for name, test := range map[string]struct {
		annotations, spec, triggers string
		wish                        signal.Wish
		want, warning               string
	}{
		"waking":                       {wish: signal.StayAwake, want: setsBoth},
		"with an idle count":           {spec: `"minReplicaCount":2,"idleReplicaCount":0,`, wish: signal.StayAwake, want: setsBoth},
		"with a minimum":               {spec: `"minReplicaCount":1,`, wish: signal.StayAwake},
		"with a formula":               {spec: `"advanced":{"scalingModifiers":{"formula":"a"}},`, wish: signal.StayAwake, warning: "scalingModifiers"},
		"staying awake":                {annotations: setsBoth, wish: signal.StayAwake},
		"with no wish":                 {annotations: setsBoth},
		"going to sleep":               {annotations: setsBoth, wish: signal.Sleep, want: removesBoth},
		"before a sibling has spoken":  {annotations: setsBoth, triggers: hereTrigger + "," + otherQueue, wish: signal.Sleep},
		"beside another inferscale":    {annotations: setsBoth, triggers: hereTrigger + "," + thereTrigger, wish: signal.Sleep, want: removesBoth},
		"kept by another inferscale":   {annotations: keptByOther, triggers: hereTrigger + "," + thereTrigger, wish: signal.Sleep},
		"after a change of address":    {annotations: keptByOther, wish: signal.StayAwake, want: setsBoth},
		"for keys that it lacks":       {triggers: otherQueue, wish: signal.StayAwake},
		"once its trigger has gone":    {annotations: setsBoth, triggers: `{"type":"cron"}`, wish: signal.StayAwake, want: removesBoth},
		"taken over by a user":         {annotations: takenOver, wish: signal.Sleep, want: removesMark},
		"a user's own, which is alike": {annotations: `{"autoscaling.keda.sh/force-activation":"True"}`, wish: signal.Sleep},
		"turned off by a user":         {annotations: `{"autoscaling.keda.sh/force-activation":"false"}`, wish: signal.StayAwake, warning: "is false"},
		"paused":                       {annotations: `{"autoscaling.keda.sh/paused":"true"}`, wish: signal.StayAwake},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
				patches := s.serveObject(test.annotations, test.spec, test.triggers, http.StatusOK)
				err := followHere(t, c).KeepAwake(t.Context(), test.wish)
				if (err != nil) != (test.warning != "") || !strings.Contains(fmt.Sprint(err), test.warning) {
					t.Errorf("got the warning %v, want %q", err, test.warning)
				}
				if got := strings.Join(*patches, " "); got != test.want {
					t.Errorf("got the patches %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestADeniedPatchIsAWarningAndIsSeldomRepeated(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		patches := s.serveObject("", "", "", http.StatusForbidden)
		w := followHere(t, c)
		for range 90 {
			if err := w.KeepAwake(t.Context(), signal.StayAwake); !strings.Contains(fmt.Sprint(err), "rbac.patchScaledObjects=true") {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
		if len(*patches) != 2 {
			t.Errorf("%d patches in 90 s, want 2", len(*patches))
		}
	})
}

func TestSweepClearsOnlyWhatNoTriggerKeeps(t *testing.T) {
	for triggers, want := range map[string]string{hereTrigger: "", thereTrigger: removesBoth, `{"type":"cron"}`: removesBoth} {
		withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
			patches := s.serveObject(setsBoth, "", triggers, http.StatusOK)
			c.Sweep(nil)
			synctest.Wait()
			if got := strings.Join(*patches, " "); got != want {
				t.Errorf("with %s: got the patches %q, want %q", triggers, got, want)
			}
		})
	}
}
