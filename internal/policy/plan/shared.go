package plan

import (
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// MaxQueueMultiple limits latency's and memory's votes to twice the queue's, so that neither can pin an idle fleet.
const MaxQueueMultiple = 2

// CameAndWent is the reason for a replica that only the source's counters call for.
const CameAndWent = "work came and went between samples"

// SmallestStepUp is the lowest count above current that the HPA acts on, since it ignores a change of
// 10% or less: 23 from 20.
func SmallestStepUp(current int) int { return current*11/10 + 1 }

// SmallestStepDown is the highest count below current that the HPA acts on: 20 from 23.
func SmallestStepDown(current int) int { return max(current*9-1, 0) / 10 }

// AgainstTarget prints a reading beside its target.
func AgainstTarget(reading signal.Latency, config trigger.Latency) string {
	return words.Latency(reading, config.Percentile) + " against a target of " + words.Duration(config.Target)
}

// IsSurelyAbove goes by the bounds of the percentile's bucket, which alone are facts. The lower bound is
// exclusive, so a bucket that starts at the limit lies above it.
func IsSurelyAbove(reading signal.Latency, nanoseconds float64) bool {
	lowerBound := float64(reading.Above)
	return lowerBound > nanoseconds || lowerBound == nanoseconds && reading.AtMost > reading.Above
}

// WarnBursts is for a target that only a fleet which is nearly always idle could meet.
const WarnBursts = "the target is missed in bursts that new pods come too late for, and headroom for them would " +
	"nearly always be idle, so none is kept: raise the target above a pod's start, start pods faster, or pay for them " +
	"with minReplicaCount or a cron trigger. Bursts that come at the same time each day are learned"
