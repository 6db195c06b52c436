package live_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/check/live"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// These synthetic replies inject faults. The end-to-end tests break a real chain.
const (
	metricsAPI   = "/apis/external.metrics.k8s.io/v1beta1"
	ourMetric    = metricsAPI + "/namespaces/team/s0-replicas?labelSelector=scaledobject.keda.sh%2Fname%3Dworker"
	apiService   = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io"
	scaledObject = "/apis/keda.sh/v1alpha1/namespaces/team/scaledobjects/worker"
	scaledJob    = "/apis/keda.sh/v1alpha1/namespaces/team/scaledjobs/worker"
	hpa          = "/apis/autoscaling/v2/namespaces/team/horizontalpodautoscalers/keda-hpa-worker"
	deployment   = "/apis/apps/v1/namespaces/team/deployments/worker"
	pods         = "/api/v1/namespaces/team/pods?labelSelector=app%3Dworker"
	jobPods      = "/api/v1/namespaces/team/pods?labelSelector=scaledjob.keda.sh%2Fname%3Dworker"
	events       = "/api/v1/namespaces/team/events?fieldSelector=type%3DWarning%2CinvolvedObject.uid%3D1"
	login        = "/apis/keda.sh/v1alpha1/namespaces/team/triggerauthentications/login"
	inspect      = "inspect"
	silence      = "silence"

	ready        = `{"type": "Ready", "status": "True"}`
	triggerError = `{"type": "Ready", "status": "False", "reason": "TriggerError"}`
	able         = `{"type": "AbleToScale", "status": "True"}`
	noMetric     = able + `, {"type": "ScalingActive", "status": "False", "reason": "FailedGetExternalMetric"}`
	resting      = able + `, {"type": "ScalingActive", "status": "False", "reason": "ScalingDisabled"}`
	capped       = able + `, {"type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas"}`
	sampled      = `"sampleTime": "2020-01-01T00:00:00Z"`
	redisDown    = `{` + sampled + `, "decision": {"fault": "no queue"}, "signals": [{"name": "queue", "state": "unknown", "cause": "Redis is down"}]}`
	answering    = `{` + sampled + `, "decision": {"replicas": 3, "summary": "6 waiting"}, "signals": [{"name": "queue", "state": "known"}]}`
)

// replies holds a JSON body, an HTTP status or silence for each request.
type replies map[string]string

func owner(annotations, conditions string) string {
	return `{"kind": "ScaledObject", "metadata": {"name": "worker", "uid": "1", "annotations": {` + annotations + `}},
		"spec": {"scaleTargetRef": {"name": "worker"}, "triggers": [{"type": "external-push", "metadata": {"scalerAddress": "inferscale:6000",
			"queueSource": "redis", "redisURL": "redis://:hunter2@redis", "redisQueue": "jobs", "queueTarget": "2"}}]},
		"status": {"scaleTargetGVKR": {"group": "apps", "version": "v1", "kind": "Deployment", "resource": "deployments"}, "conditions": [` + conditions + `]}}`
}

// withLogin leaves the address to a TriggerAuthentication.
func withLogin() string {
	return strings.NewReplacer(`"redisURL": "redis://:hunter2@redis", `, "",
		`"triggers": [{`, `"triggers": [{"authenticationRef": {"name": "login"}, `).Replace(owner("", ready))
}

func giving(parameter string) string {
	return `{"kind": "TriggerAuthentication", "metadata": {"name": "login"},
		"spec": {"secretTargetRef": [{"parameter": "` + parameter + `", "name": "redis", "key": "a"}]}}`
}

func withConditions(conditions string) string {
	return `{"spec": {"maxReplicas": 5}, "status": {"conditions": [` + conditions + `]}}`
}

func installed(project, version string) string {
	return `{"metadata": {"labels": {"app.kubernetes.io/part-of": "` + project + `", "app.kubernetes.io/version": "` + version + `"}}}`
}

func withFormula(metricType string) string {
	modifiers := `"advanced": {"scalingModifiers": {"formula": "jobs + 9", "target": "1", "metricType": "` + metricType + `"}}`
	return strings.Replace(owner("", ready), `"triggers": [{`, modifiers+`, "triggers": [{"name": "jobs", `, 1)
}

func pending(message string) string {
	return `{"items": [{"metadata": {"name": "worker-1"}, "status": {"phase": "Pending",
		"conditions": [{"type": "PodScheduled", "status": "False", "message": "` + message + `"}]}}]}`
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }

func follow(t *testing.T, changes replies) (*live.Report, error) {
	t.Helper()
	all := replies{
		metricsAPI: "{}", ourMetric: "{}", scaledObject: owner("", ready), hpa: withConditions(able),
		deployment + "/scale": `{"status": {"selector": "app=worker"}}`,
		pods:                  `{"items": [{"status": {"conditions": [` + ready + `]}}, {}]}`,
		inspect:               `{"desiredReplicas": 3, "triggers": [` + answering + `]}`,
	}
	maps.Copy(all, changes)
	server := roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s changes the cluster", r.Method, r.URL)
		}
		reply, found := all[r.URL.RequestURI()]
		if reply == silence {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		w := httptest.NewRecorder()
		if code, err := strconv.Atoi(reply); err == nil {
			w.WriteHeader(code)
		} else if !found {
			w.WriteHeader(http.StatusNotFound)
		} else {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, reply)
		}
		return w.Result(), nil
	})
	return live.Follow(t.Context(), &rest.Config{Host: "http://cluster.invalid", Transport: server}, func(context.Context, string, string) (*inferscalev1.Workload, error) {
		switch all[inspect] {
		case "404":
			return nil, status.Error(codes.NotFound, "unknown")
		case "503":
			return nil, status.Error(codes.Unavailable, "cannot reach\nRun kubectl port-forward")
		}
		workload := new(inferscalev1.Workload)
		if err := protojson.Unmarshal([]byte(all[inspect]), workload); err != nil {
			t.Fatal(err)
		}
		return workload, nil
	}, "team", "worker")
}

func TestNamesTheFirstBrokenLink(t *testing.T) {
	const allOK = "ok ok ok ok ok ok"
	for _, c := range []struct {
		name                   string
		changes                replies
		states, first, mention string
	}{
		{"sound", nil, allOK, "", "1 ready, 1 starting\n\nNo link is broken."},
		{"no metrics API", replies{metricsAPI: "404"}, "broken ok ok affected ok ok", "metrics-api", "not registered"},
		{"metrics API down", replies{metricsAPI: "503", hpa: withConditions(noMetric)}, "broken ok broken affected ok ok", "metrics-api", "does not answer"},
		{"APIService unavailable", replies{apiService: withConditions(`{"type": "Available", "status": "False", "reason": "MissingEndpoints"}`)},
			"broken ok ok affected ok ok", "metrics-api", "MissingEndpoints"},
		{"old KEDA", replies{apiService: installed("keda-operator", "2.17.3")}, "broken ok ok affected ok ok", "metrics-api", "KEDA is 2.17.3, and inferscale needs 2.18"},
		{"the oldest KEDA", replies{apiService: installed("keda-operator", "2.18.0")}, allOK, "", ""},
		{"KEDA of no version", replies{apiService: installed("keda-operator", "main")}, allOK, "", ""},
		{"another project's version", replies{apiService: installed("prometheus-adapter", "v0.12.0")}, allOK, "", ""},
		{"an address in a Secret", replies{scaledObject: withLogin(), login: giving("address")}, allOK, "", ""},
		{"no address in it", replies{scaledObject: withLogin(), login: giving("password")}, "ok broken ok ok ok ok", "scaledobject", "redisURL: missing"},
		{"no right to see it", replies{scaledObject: withLogin(), login: "403"}, allOK, "", ""},
		{"no TriggerAuthentication", replies{scaledObject: withLogin()}, allOK, "", "there is no TriggerAuthentication team/login"},
		{"no such object", replies{scaledObject: "404"}, "ok broken", "scaledobject", "no ScaledObject or ScaledJob team/worker"},
		{"paused", replies{scaledObject: owner(`"autoscaling.keda.sh/paused": "true"`, ready), hpa: "404"}, "ok broken affected affected ok ok", "scaledobject", "stops all scaling"},
		{"paused at zero", replies{scaledObject: owner(`"autoscaling.keda.sh/paused-replicas": "0"`, ready)}, "ok broken ok affected ok ok", "scaledobject", "fixed count"},
		{"kept awake by inferscale", replies{scaledObject: owner(`"autoscaling.keda.sh/force-activation": "True", "inferscale/kept-awake-by": "inferscale:6000"`, ready)}, allOK, "", ""},
		{"forced awake", replies{scaledObject: owner(`"autoscaling.keda.sh/force-activation": "true"`, ready)}, "ok broken ok ok ok ok", "scaledobject", "keeps it awake"},
		{"no longer paused", replies{scaledObject: owner(`"autoscaling.keda.sh/paused": "false"`, ready)}, allOK, "", ""},
		{"no operator", replies{scaledObject: owner("", "")}, "ok broken ok ok ok ok", "scaledobject", "operator"},
		{"bad key", replies{scaledObject: strings.Replace(owner("", triggerError), "queueTarget", "queueTraget", 1)}, "ok broken ok ok ok ok", "scaledobject", "queueTarget?"},
		{"the wrong type", replies{scaledObject: strings.Replace(owner("", ready), "external-push", "redis", 1)}, "ok broken ok affected ok ok", "scaledobject", "Set type: external-push"},
		{"another scaler", replies{scaledObject: strings.NewReplacer("external-push", "redis", `"scalerAddress": "inferscale:6000",`, "",
			`"queueSource": "redis", `, "", "redisURL", "address", "redisQueue", "listName", "queueTarget", "listLength",
		).Replace(owner("", ready))}, "ok broken ok affected ok ok", "scaledobject", "no inferscale trigger"},
		{"KEDA cannot reach inferscale", replies{scaledObject: owner("", triggerError), inspect: "404", events: `{"items": [
			{"message": "connection refused", "lastTimestamp": null, "eventTime": "2020-01-01T00:00:00.000000Z", "series": {"lastObservedTime": "2020-01-03T00:00:00.000000Z"}},
			{"message": "older", "lastTimestamp": "2020-01-02T00:00:00Z"}]}`}, "ok broken ok ok unchecked ok", "scaledobject", "Latest warning: connection refused"},
		{"fallback", replies{scaledObject: owner("", ready+`, {"type": "Fallback", "status": "True"}`)}, "ok broken ok ok ok ok", "scaledobject", "fallback"},
		{"no HPA", replies{hpa: "404"}, "ok ok broken ok ok ok", "hpa", "no HPA"},
		{"HPA cannot scale", replies{hpa: withConditions(`{"type": "AbleToScale", "status": "False", "reason": "FailedGetScale"}`)}, "ok ok broken ok ok ok", "hpa", "FailedGetScale"},
		{"second HPA", replies{hpa: withConditions(able + `, {"type": "ScalingActive", "status": "False", "reason": "AmbiguousSelector"}`)}, "ok ok broken ok ok ok", "hpa", "AmbiguousSelector"},
		{"asleep", replies{hpa: withConditions(resting)}, allOK, "", "rests"},
		{"asleep, and inferscale gone", replies{hpa: withConditions(resting), ourMetric: "500", inspect: "503"}, "ok ok ok broken unchecked ok", "keda-calls", "See that inferscale runs"},
		{"asleep, and a dead source", replies{hpa: withConditions(resting), ourMetric: "500", inspect: `{"triggers": [` + redisDown + `]}`},
			"ok ok ok affected broken ok", "signals", "Redis is down"},
		{"no right to the metric", replies{ourMetric: "403"}, "ok ok ok unchecked ok ok", "", "not checked: keda-calls"},
		{"the second trigger", replies{scaledObject: strings.Replace(owner("", ready), `"triggers": [`, `"triggers": [{"type": "cron"}, `, 1),
			ourMetric: "500", strings.Replace(ourMetric, "s0", "s1", 1): "{}"}, allOK, "", ""},
		{"an error with a known cause", replies{scaledObject: owner("", triggerError), ourMetric: "500"}, "ok broken ok affected ok ok", "scaledobject", ""},
		{"HPA at its cap", replies{hpa: withConditions(capped)}, "ok ok broken ok ok ok", "hpa", "maximum of 5"},
		{"HPA at its floor", replies{hpa: withConditions(able + `, {"type": "ScalingLimited", "status": "True", "reason": "TooFewReplicas"}`)}, allOK, "", ""},
		{"answer above the cap", replies{inspect: `{"desiredReplicas": 9, "triggers": [` + answering + `]}`}, "ok ok broken ok ok ok", "hpa", "asks for 9"},
		{"a dead source is the cause, not KEDA", replies{scaledObject: owner("", triggerError), hpa: withConditions(noMetric), inspect: `{"triggers": [` + redisDown + `]}`},
			"ok affected affected ok broken ok", "signals", "Redis is down"},
		{"unknown latency", replies{inspect: `{"triggers": [{` + sampled + `, "signals": [{"name": "latency", "state": "unknown"}]}]}`}, "ok ok ok ok broken ok", "signals", "latency"},
		{"a replaced trigger's fault", replies{inspect: `{"triggers": [` + answering + `, {"superseded": true, ` + redisDown[1:] + `]}`}, allOK, "", "asks for 3: 6 waiting"},
		{"inferscale out of reach", replies{inspect: "503"}, "ok ok ok ok unchecked ok", "", "port-forward"},
		{"another inferscale", replies{inspect: "404"}, "ok ok ok ok unchecked ok", "", "scalerAddress"},
		{"few rights", replies{metricsAPI: "403", hpa: "403", pods: "403"}, "unchecked ok unchecked ok ok unchecked", "", "not checked: metrics-api, hpa, pods"},
		{"no GPU", replies{pods: pending("0/3 nodes are available: 1 Insufficient cpu, 2 Insufficient nvidia.com/gpu.")}, "ok ok ok ok ok broken", "pods", "for want of a GPU"},
		{"a taint", replies{pods: pending("1 Insufficient cpu, 2 node(s) had untolerated taint {nvidia.com/gpu: }")}, "ok ok ok ok ok broken", "pods", "tolerations"},
		{"no scheduler", replies{pods: `{"items": [{"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": {"phase": "Pending"}}]}`}, "ok ok ok ok ok broken", "pods", "no scheduler"},
		{"no image", replies{pods: `{"items": [{"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}}]}`}, "ok ok ok ok ok broken", "pods", "ImagePullBackOff"},
		{"quota", replies{deployment: withConditions(`{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}`)}, "ok ok ok ok ok broken", "pods", "exceeded quota"},
		{"ScaledJob", replies{scaledObject: "404", scaledJob: strings.Replace(owner("", ready), "ScaledObject", "ScaledJob", 1), jobPods: pending("1 Insufficient nvidia.com/mig-1g.5gb")},
			"ok ok broken", "pods", "for want of a GPU"},
	} {
		t.Run(c.name, func(t *testing.T) {
			report, err := follow(t, c.changes)
			var text strings.Builder
			if err != nil || report.WriteText(&text) != nil {
				t.Fatal(err)
			}
			var states []string
			for _, link := range report.Links {
				states = append(states, string(link.State))
			}
			if strings.Join(states, " ") != c.states || report.FirstBroken != c.first ||
				!strings.Contains(text.String(), c.mention) || strings.Contains(text.String(), "hunter2") {
				t.Errorf("want %q, first %q, a mention of %q and no password; got:\n%s", c.states, c.first, c.mention, &text)
			}
		})
	}
}

func TestNamesAStallAndItsRemedy(t *testing.T) {
	const remedy = "kubectl -n keda rollout restart deployment/keda-operator"
	for name, changes := range map[string]replies{
		"every condition is as it was":    {},
		"asleep, asking the standby":      {hpa: withConditions(resting), inspect: "404"},
		"asking the silent replica":       {inspect: "503"},
		"the HPA's request has timed out": {scaledObject: owner("", triggerError), hpa: withConditions(noMetric)},
		"the API server gives up first":   {ourMetric: "504"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				changes[ourMetric] = cmp.Or(changes[ourMetric], silence)
				start := time.Now()
				report, err := follow(t, changes)
				var text strings.Builder
				if err != nil || report.WriteText(&text) != nil {
					t.Fatal(err)
				}
				took := time.Since(start)
				if report.FirstBroken != "keda-calls" || !strings.Contains(text.String(), remedy) || took > 10*time.Second {
					t.Errorf("want the stall and its remedy within 10 s, got after %s:\n%s", took, &text)
				}
			})
		})
	}
}

func TestAnUnreadableClusterIsAnError(t *testing.T) {
	for _, reply := range []string{"401", "403", "500", "<html>"} {
		if _, err := follow(t, replies{scaledObject: reply}); err == nil || !strings.Contains(err.Error(), "nothing was checked") {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}

func TestAdvisesNoHigherMaximumForACountThatIsNotOurs(t *testing.T) {
	for metricType, mention := range map[string]string{
		"Value":        "Set scalingModifiers.metricType: AverageValue",
		"AverageValue": "inferscale asks for only 3",
	} {
		report, err := follow(t, replies{scaledObject: withFormula(metricType), hpa: withConditions(capped)})
		var text strings.Builder
		if err != nil || report.WriteText(&text) != nil {
			t.Fatal(err)
		}
		if !strings.Contains(text.String(), mention) || strings.Contains(text.String(), "maxReplicaCount") {
			t.Errorf("%s: want a mention of %q and none of the maximum, got:\n%s", metricType, mention, &text)
		}
	}
}
