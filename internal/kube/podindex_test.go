package kube

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/inferscale/inferscale/internal/signal"
)

func tryEveryPod(pods map[string]*pod, selector labels.Selector) (matching []*pod) {
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if p := pods[name]; p != nil && selector.Matches(p.labels) {
			matching = append(matching, p)
		}
	}
	return matching
}

func TestIndexAgreesWithTryingEveryPod(t *testing.T) {
	names := rapid.SampledFrom([]string{"p", "q", "r", "s"})
	labelSets := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "1", "2"}))
	selectors := rapid.SampledFrom([]string{
		"a=1", "a=2", "a=", "a=1,b=2", "b=1,a==2", "a in (1)", "a in (1,2)", "a=1,b notin (2)", "!c", "c", "a=1,a=2", "b!=1",
	})
	rapid.Check(t, func(t *rapid.T) {
		index, pods := newPodIndex(), map[string]*pod{}
		// live holds the count of pods that each selection has been told of.
		live := map[*selection]int{}
		var open []*selection
		set := func(name string, after *pod) {
			for s, growth := range index.update(pods[name], after) {
				live[s] += growth
			}
			pods[name] = after
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				p := &pod{labels: internLabels(labelSets.Draw(t, "labels"))}
				p.Name, p.Phase = names.Draw(t, "name"), signal.PodPhase(rapid.Uint8Max(3).Draw(t, "phase"))
				set(p.Name, p)
			},
			"delete": func(t *rapid.T) { set(names.Draw(t, "name"), nil) },
			"select": func(t *rapid.T) {
				selector, err := labels.Parse(selectors.Draw(t, "selector"))
				if err != nil {
					t.Fatal(err)
				}
				s := index.selectPods(selector, nil)
				open, live[s] = append(open, s), len(s.current().pods)-s.current().fleet.Terminating
			},
			"close": func(t *rapid.T) {
				if len(open) == 0 {
					t.Skip()
				}
				open[0].close()
				open = open[1:]
			},
			"": func(t *rapid.T) {
				for _, s := range open {
					got, want := s.current(), tryEveryPod(pods, s.selector)
					if !slices.Equal(got.pods, want) || live[s] != len(want)-got.fleet.Terminating {
						t.Fatalf("%s selects %v and was told of %d, want %v", s.selector, got.pods, live[s], want)
					}
				}
				if len(open) == 0 && len(index.groupings) > 0 {
					t.Fatal("a grouping outlives its selections")
				}
			},
		})
	})
}

// BenchmarkCrowdedNamespace has 5,000 targets of two pods each, which share a label, and 40,000 other pods.
func BenchmarkCrowdedNamespace(b *testing.B) {
	const targets, podCount = 5000, 50000
	newPod := func(number int) *pod {
		manifest := new(corev1.Pod)
		manifest.Name = fmt.Sprintf("worker-%d-7d9c6b5f48-x2x9k", number)
		manifest.UID = types.UID(fmt.Sprintf("%036d", number))
		manifest.Labels = labels.Set{"app": "worker", "instance": fmt.Sprint(number / 2), "pod-template-hash": "7d9c6b5f48"}
		return trimPod(manifest, nil)
	}
	before := liveBytes()
	index := newPodIndex()
	var pods []*pod
	for number := range podCount {
		pods = append(pods, newPod(number))
		index.update(nil, pods[number])
	}
	var selections []*selection
	for number := range targets {
		selector := labels.SelectorFromSet(labels.Set{"app": "worker", "instance": fmt.Sprint(number)})
		selections = append(selections, index.selectPods(selector, nil))
		selections[number].current()
	}
	used := liveBytes() - before

	// Each round changes a pod, and reads its target's fleet.
	for round := 0; b.Loop(); round++ {
		number := round % (2 * targets)
		changed := newPod(number)
		index.update(pods[number], changed)
		pods[number] = changed
		selections[number/2].current()
	}
	b.ReportMetric(float64(used)/(1<<20), "live-MiB")
}

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
