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
	view.WithinTarget, view.Requests = new(1-s.Missed), s.Requests
	view.ReplicaCapacity = &inferscalev1.ReplicaCapacity{
		RequestsPerSecond:     s.RequestRate(s.Capacity.Busy),
		PromptTokens:          s.Load.Request.Prompt,
		OutputTokens:          s.Load.Request.Output,
		Limit:                 string(s.Capacity.Limit),
		LoadRequestsPerSecond: s.RequestRate(s.Load.Now),
	}
}
