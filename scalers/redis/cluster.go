package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"
)

// maxClusterNodes is the size that Redis Cluster is designed for.
const maxClusterNodes = 1000

func newClusterClient(options *goredis.ClusterOptions) *goredis.ClusterClient {
	// A cluster retries as part of following redirects.
	options.MaxRetries, options.MaxRedirects = -1, maxConnections
	cluster := goredis.NewClusterClient(options)
	cluster.OnNewNode(func(node *goredis.Client) { node.AddHook(nodeLimit{}) })
	return cluster
}

// nodeLimit refuses a map of too many nodes, for each of which go-redis would make a client.
type nodeLimit struct{}

func (nodeLimit) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (nodeLimit) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (nodeLimit) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, command goredis.Cmder) (err error) {
		// The map is reloaded in a goroutine of go-redis's own.
		defer recoverTo(&err)
		slots, ok := command.(*goredis.ClusterSlotsCmd)
		if err := next(ctx, command); err != nil || !ok {
			return err
		}
		nodes := make(map[string]bool)
		for _, slot := range slots.Val() {
			for _, node := range slot.Nodes {
				nodes[node.Addr] = true
			}
		}
		if len(nodes) > maxClusterNodes {
			return errTooManyNodes
		}
		return nil
	}
}
