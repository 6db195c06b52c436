package metrics

import (
	"github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/view/inspect"
)

// serverFamilies are for model servers that are sized by their engines.
type serverFamilies struct{ capacity, load, limit, hitRate, latency, target *family }

func declareServers(declare declareFunc) serverFamilies {
	return serverFamilies{
		capacity: declare("inferscale_learned_replica_requests_per_second",
			"What one replica of a model server can serve within the targets."),
		load:    declare("inferscale_server_load_requests_per_second", "What all replicas of a model server serve."),
		limit:   declare("inferscale_server_limit", "1 for what keeps a replica from serving more."),
		hitRate: declare("inferscale_server_prefix_hit_ratio", "The share of prompt tokens that come from a prefix cache."),
		latency: declare("inferscale_server_latency_seconds", "The latency that a key sets a target for, at latencyPercentile."),
		target:  declare("inferscale_server_latency_target_seconds", "The target that a key sets."),
	}
}

func (s *scrape) addServers(trigger labels, t inspect.Trigger) {
	learned := t.Snapshot.Decision.Learned
	if learned == nil || learned.Servers == nil {
		return
	}
	found, config := learned.Servers, &t.Config.Scaling
	for o, target := range servers.TargetsOf(config) {
		key := s.common.get("key", servers.Objective(o).Key(config))
		if target > 0 {
			s.servers.target.set(trigger, target.Seconds(), key)
		}
		if found.HasValue() && found.Recent[o] > 0 {
			s.servers.latency.set(trigger, rounded(found.Recent[o].Seconds()), key)
		}
	}
	if !found.Learned {
		return
	}
	s.servers.capacity.set(trigger, rounded(found.Capacity.Rate))
	limit := string(found.Capacity.Limit)
	if found.Capacity.Limit == servers.LimitLatency {
		limit = found.Capacity.Objective.Key(config)
	}
	s.servers.limit.set(trigger, 1, s.common.get("limit", limit))
	if found.HasValue() {
		s.servers.load.set(trigger, rounded(found.Load.Now))
		s.servers.hitRate.set(trigger, rounded(found.Request.HitRate))
	}
}
