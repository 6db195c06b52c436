package kube

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/inferscale/inferscale/internal/signal"
)

func TestPodPhases(t *testing.T) {
	created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(age time.Duration) string { return created.Add(age).Format(time.RFC3339) }
	version := func(uid, status string) string {
		return fmt.Sprintf(`{"metadata":{"name":"a","uid":%q,"creationTimestamp":%q},"status":{"startTime":%[2]q,%s}}`, uid, at(0), status)
	}
	readiness := func(status string, age time.Duration) string {
		return fmt.Sprintf(`"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]`, status, at(age))
	}
	waiting := func(list, reason string) string {
		return version("1", fmt.Sprintf(`%q:[{"state":{"waiting":{"reason":%q}}}]`, list, reason))
	}
	refused := func(reason string) string {
		return version("1", fmt.Sprintf(`"conditions":[{"type":"PodScheduled","status":"False","reason":%q}]`, reason))
	}
	placedLate := version("1", fmt.Sprintf(`"conditions":[{"type":"PodScheduled","status":"True","lastTransitionTime":%q},
		{"type":"Ready","status":"True","lastTransitionTime":%q}]`, at(time.Hour), at(time.Hour+time.Minute)))
	afterScarcity := signal.Pod{Phase: signal.PodReady, PlacementWait: time.Hour, Startup: time.Minute}
	loading, ready := version("1", readiness("False", 0)), version("1", readiness("True", time.Minute))
	overloaded, recovered := version("1", readiness("False", time.Hour)), version("1", readiness("True", 2*time.Hour))
	crashed := func(status string, restarts int, ago time.Duration) string {
		return version("1", readiness(status, 0)+fmt.Sprintf(`,"containerStatuses":[{"name":"main","restartCount":%d,"state":{"running":{}},
			"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled","finishedAt":%q}}}]`, restarts, time.Now().Add(-ago).Format(time.RFC3339)))
	}
	const crashLoop = "CrashLoopBackOff: container main keeps ending with code 137 (OOMKilled)"

	for name, test := range map[string]struct {
		versions []string
		want     signal.Pod
	}{
		"loading":                       {[]string{loading}, signal.Pod{Phase: signal.PodStarting}},
		"ready":                         {[]string{loading, ready}, signal.Pod{Phase: signal.PodReady, Startup: time.Minute}},
		"ready within a second":         {[]string{version("1", readiness("True", 0))}, signal.Pod{Phase: signal.PodReady, Startup: time.Second}},
		"ready after hours":             {[]string{loading, recovered}, signal.Pod{Phase: signal.PodReady, Startup: 2 * time.Hour}},
		"overloaded":                    {[]string{ready, overloaded}, signal.Pod{Phase: signal.PodUnready, Startup: time.Minute}},
		"recovered":                     {[]string{ready, overloaded, recovered}, signal.Pod{Phase: signal.PodReady, Startup: time.Minute}},
		"first seen overloaded":         {[]string{overloaded}, signal.Pod{Phase: signal.PodUnready}},
		"first seen recovered":          {[]string{recovered}, signal.Pod{Phase: signal.PodReady}},
		"first seen after a restart":    {[]string{version("1", readiness("True", time.Minute)+`,"containerStatuses":[{"restartCount":1}]`)}, signal.Pod{Phase: signal.PodReady}},
		"replaced under its name":       {[]string{ready, version("2", readiness("False", 0))}, signal.Pod{Phase: signal.PodStarting}},
		"without a GPU":                 {[]string{refused("Unschedulable")}, signal.Pod{Unplaced: true, Stuck: "Unschedulable"}},
		"without quota":                 {[]string{refused("SchedulingGated")}, signal.Pod{Unplaced: true, Stuck: "SchedulingGated"}},
		"placed late":                   {[]string{refused("Unschedulable"), placedLate, placedLate}, afterScarcity},
		"first seen placed late":        {[]string{placedLate}, afterScarcity},
		"pulling its image":             {[]string{waiting("containerStatuses", "ContainerCreating")}, signal.Pod{}},
		"without its image":             {[]string{waiting("containerStatuses", "ImagePullBackOff")}, signal.Pod{Stuck: "ImagePullBackOff"}},
		"with a crashing init":          {[]string{waiting("initContainerStatuses", "CrashLoopBackOff")}, signal.Pod{Stuck: "CrashLoopBackOff"}},
		"ready once its image came":     {[]string{waiting("containerStatuses", "ImagePullBackOff"), loading, ready, ready}, signal.Pod{Phase: signal.PodReady}},
		"ready after a crash":           {[]string{loading, crashed("True", 1, time.Second)}, signal.Pod{Phase: signal.PodReady}},
		"loading after one crash":       {[]string{crashed("False", 1, time.Second)}, signal.Pod{}},
		"between two back-offs":         {[]string{crashed("False", 3, time.Minute)}, signal.Pod{Stuck: crashLoop}},
		"crashing after it was ready":   {[]string{ready, crashed("False", 3, time.Minute)}, signal.Pod{Phase: signal.PodUnready, Startup: time.Minute, Stuck: crashLoop}},
		"overloaded long after crashes": {[]string{ready, crashed("False", 3, time.Hour)}, signal.Pod{Phase: signal.PodUnready, Startup: time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			var kept *pod
			for _, text := range test.versions {
				var manifest corev1.Pod
				if err := json.Unmarshal([]byte(text), &manifest); err != nil {
					t.Fatal(err)
				}
				kept = trimPod(&manifest, kept)
			}
			test.want.Name, test.want.Created, test.want.Grace = "a", created, 30*time.Second
			if !reflect.DeepEqual(kept.Pod, test.want) {
				t.Errorf("got %+v, want %+v", kept.Pod, test.want)
			}
		})
	}
}
