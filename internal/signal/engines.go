package signal

import (
	"math"
	"time"
)

// Engines is what each pod of a model server shows of its work. It is read for a trigger with
// trigger.EngineTargets, and is Unknown while a ready pod lacks a metric that those need.
type Engines struct {
	Status
	// Pods has the pods that answered. It must not be changed once it has been handed over.
	Pods []Engine
}

// Engine is one pod of a model server.
type Engine struct {
	// Name stays the same for as long as the pod lives, and is how messages refer to it.
	Name string
	// Draining means that the pod is sent no new requests, because it is terminating or no longer ready.
	Draining bool
	// Hung means that it holds requests and makes no step. Its gauges then read zero.
	Hung bool

	Waiting, Running float64
	// CacheUse is the share of the KV cache that running requests hold, or zero if the server does not tell.
	CacheUse float64

	EngineWork
}

// EngineWork is what a pod's counters gained since the previous reading.
type EngineWork struct {
	// Elapsed is the time between the two scrapes. It is zero, with all else, if there was no new scrape
	// or nothing to compare it with.
	Elapsed time.Duration
	// Started counts the requests that got a first token, and FirstTokenTime adds up how long that took. A server
	// that times no first tokens gives those that ended, and their whole time.
	Started        float64
	FirstTokenTime time.Duration
	Completed      float64
	// Lost counts the requests that the server refused, or took in while it hung.
	Lost float64
	// PromptTokens leaves out CachedTokens, which came from a prefix cache, where the server tells them apart.
	PromptTokens, CachedTokens, OutputTokens float64
	// TokenGaps counts the gaps between one token of a request and its next, and TokenGapTime adds them
	// up. Their mean is how long a step of the engine takes.
	TokenGaps    float64
	TokenGapTime time.Duration

	// These count requests, never single tokens: by the time to the first token, by the mean time per token
	// after it, and by the whole time. Only those with a target need be set, and empty buckets may be left out.
	FirstToken, PerToken, Request []Bucket
	// PerTokenIsMissing means that the server has no histogram of each request's mean time per token.
	PerTokenIsMissing bool
}

// No pod holds or ends mostRequests at a time, or gets through mostTokens between two scrapes.
const mostRequests, mostTokens = 1e6, 1e10

// IsPossible reports that no value is negative, absurdly large or not a number.
func (e Engines) IsPossible() bool {
	isPossible := true
	check := func(limit float64, values ...float64) {
		for _, value := range values {
			isPossible = isPossible && value >= 0 && value < limit
		}
	}
	for i := range e.Pods {
		pod := &e.Pods[i]
		check(mostRequests, pod.Waiting, pod.Running, pod.CacheUse, pod.Started, pod.Completed, pod.Lost)
		check(mostTokens, pod.PromptTokens, pod.CachedTokens, pod.OutputTokens, pod.TokenGaps)
		check(math.Inf(1), pod.Elapsed.Seconds(), pod.FirstTokenTime.Seconds(), pod.TokenGapTime.Seconds())
		for _, buckets := range [...][]Bucket{pod.FirstToken, pod.PerToken, pod.Request} {
			for _, bucket := range buckets {
				check(mostRequests, bucket.Count)
				check(math.Inf(1), bucket.Above.Seconds(), bucket.AtMost.Seconds()-bucket.Above.Seconds())
			}
		}
	}
	return isPossible
}
