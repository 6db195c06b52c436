package inspect

import (
	"github.com/inferscale/inferscale/internal/policy/servers"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// addServers adds what a replica of a model server can serve, and the share of requests within all its targets.
func addServers(view *inferscalev1.Learned, s *servers.Findings) {
	if !s.Learned {
		return
	}
	view.WithinTarget, view.Requests = new(1-s.Day.Late/max(s.Day.Requests, 1)), s.Day.Requests
	view.ReplicaCapacity = &inferscalev1.ReplicaCapacity{
		RequestsPerSecond:     s.Capacity.Rate,
		PromptTokens:          s.Request.Prompt,
		OutputTokens:          s.Request.Output,
		Limit:                 string(s.Capacity.Limit),
		LoadRequestsPerSecond: s.Load.Now,
		PrefixHitRate:         s.Request.HitRate,
		MayHaveLostRequests:   s.Day.IsBound,
	}
}
