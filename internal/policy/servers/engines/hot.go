package engines

import (
	"slices"
	"time"
)

// HotPod is a pod that has held far more requests than the others for a while. Its name is "" if none has.
type HotPod struct {
	Name string
	// Requests is what it holds, and Usual what the others do.
	Requests, Usual float64
}

// heat is how full a pod is beside the others. A hot pod teaches nothing of capacity, and its queue is no load.
type heat struct {
	// requests is a short average of those that wait or run.
	requests float64
	isHot    bool
	// isLasting means that it stayed as full from one check to the next. A pod that took a gateway's held
	// requests is hot too, but works them off.
	isLasting       bool
	checkedAt       time.Duration
	requestsAtCheck float64
}

func (h *heat) update(isHot bool, sample *Sample) {
	isDue := sample.inWindows(sample.Clock-h.checkedAt) >= hotWindows
	if h.isHot && isDue && h.requests >= lastingShare*h.requestsAtCheck {
		h.isLasting = true
	}
	if !h.isHot || isDue {
		h.checkedAt, h.requestsAtCheck = sample.Clock, h.requests
	}
	h.isHot, h.isLasting = isHot, isHot && h.isLasting
}

// findHotPod marks the hot pods, and returns the fullest of those that have stayed so.
func findHotPod(pods []pod, sample *Sample) (hottest HotPod) {
	kept := elapsedWindows(sample.inWindows(sample.SinceLast)).keeps(fastWindows)
	for i := range pods {
		pod := &pods[i]
		pod.heat.requests = kept*pod.heat.requests + (1-kept)*(pod.waiting+pod.running)
	}
	usual := usualRequests(pods)
	for i := range pods {
		pod, heat := &pods[i], &pods[i].heat
		heat.update(!pod.draining && heat.requests > hotFactor*usual+hotRequests, sample)
		if heat.isLasting && heat.requests > hottest.Requests {
			hottest = HotPod{Name: pod.name, Requests: heat.requests, Usual: usual}
		}
	}
	return hottest
}

// usualRequests is that of the fullest pod, once the top quarter, and at least one pod, is left out.
func usualRequests(pods []pod) float64 {
	requests := make([]float64, 0, len(pods))
	for i := range pods {
		if !pods[i].draining {
			requests = append(requests, pods[i].heat.requests)
		}
	}
	if len(requests) == 0 {
		return 0
	}
	slices.Sort(requests)
	leftOut := max(len(requests)/4, 1)
	return requests[max(len(requests)-1-leftOut, 0)]
}
