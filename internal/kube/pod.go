package kube

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// statusLag is how long after a pod's start time the kubelet may first report it as not ready.
	statusLag = 5 * time.Second
	// plausibleStartup bounds a start-up that was not seen to happen. The Ready condition keeps only
	// its latest change, so a longer one is more likely a recovery.
	plausibleStartup = 15 * time.Minute
)

// pod is what is kept of a pod.
type pod struct {
	signal.Pod
	uid, version string
	wasReady     bool
	cost         int
}

type condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Changed time.Time `json:"lastTransitionTime"`
}

type containerStatus struct {
	RestartCount int `json:"restartCount"`
	State        struct {
		Waiting struct {
			Reason string `json:"reason"`
		} `json:"waiting"`
	} `json:"state"`
}

type podManifest struct {
	Metadata struct {
		objectMeta
		UID         string     `json:"uid"`
		Created     time.Time  `json:"creationTimestamp"`
		Deleted     *time.Time `json:"deletionTimestamp"`
		Annotations costMark   `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		IP             string            `json:"podIP"`
		Started        time.Time         `json:"startTime"`
		Conditions     []condition       `json:"conditions"`
		InitContainers []containerStatus `json:"initContainerStatuses"`
		Containers     []containerStatus `json:"containerStatuses"`
	} `json:"status"`
}

// costMark is the one annotation that matters. In a patch, nil removes it.
type costMark struct {
	Cost *string `json:"controller.kubernetes.io/pod-deletion-cost"`
}

func (m podManifest) identity() objectMeta { return m.Metadata.objectMeta }

func (m podManifest) trim(previous pod) pod {
	// A StatefulSet gives a new pod the name of the old one.
	seenBefore := previous.uid == m.Metadata.UID
	kept := pod{uid: m.Metadata.UID, version: m.Metadata.ResourceVersion}
	kept.Name, kept.Created = m.Metadata.Name, m.Metadata.Created
	kept.IP, _ = netip.ParseAddr(m.Status.IP)
	if cost := m.Metadata.Annotations.Cost; cost != nil {
		kept.cost, _ = strconv.Atoi(*cost)
	}
	if seenBefore {
		kept.wasReady, kept.Startup = previous.wasReady, previous.Startup
	}

	readiness := m.condition("Ready")
	ready := readiness.Status == "True"
	if ready && !kept.wasReady && !readiness.Changed.IsZero() {
		// Timestamps are whole seconds, and zero would mean "not known".
		took := max(readiness.Changed.Sub(kept.Created), time.Second)
		if seenBefore || took <= plausibleStartup && !m.restarted() {
			kept.Startup = took
		}
	}
	// A pod begins as not ready, so a later change to that state shows that it was ready in between.
	lostReadiness := !seenBefore && !m.Status.Started.IsZero() && readiness.Changed.Sub(m.Status.Started) > statusLag
	kept.wasReady = kept.wasReady || ready || lostReadiness

	switch {
	case m.Metadata.Deleted != nil:
		kept.Phase = signal.PodTerminating
	case ready:
		kept.Phase = signal.PodReady
	case kept.wasReady:
		kept.Phase = signal.PodUnready
	default:
		kept.Phase, kept.Stuck = signal.PodStarting, m.stuck()
	}
	return kept
}

func (m podManifest) condition(name string) condition {
	for _, c := range m.Status.Conditions {
		if c.Type == name {
			return c
		}
	}
	return condition{}
}

func (m podManifest) restarted() bool {
	return slices.ContainsFunc(m.Status.Containers, func(c containerStatus) bool { return c.RestartCount > 0 })
}

func (m podManifest) stuck() string {
	if scheduled := m.condition("PodScheduled"); scheduled.Status == "False" {
		return scheduled.Reason
	}
	for _, container := range slices.Concat(m.Status.InitContainers, m.Status.Containers) {
		if reason := container.State.Waiting.Reason; reason != "" && reason != "ContainerCreating" && reason != "PodInitializing" {
			return reason
		}
	}
	return ""
}
