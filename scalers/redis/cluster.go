package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

// maxClusterNodes is the size that Redis Cluster is designed for.
const maxClusterNodes = 1000

func newClusterClient(options *goredis.ClusterOptions, log *zap.Logger) *goredis.ClusterClient {
	// A cluster retries as part of following redirects.
	options.MaxRetries, options.MaxRedirects = -1, maxConnections
	cluster := goredis.NewClusterClient(options)
	cluster.OnNewNode(func(node *goredis.Client) { node.AddHook(nodeLimit{log}) })
	return cluster
}

// nodeLimit refuses a map of too many nodes, for each of which go-redis would make a client.
type nodeLimit struct{ log *zap.Logger }

func (nodeLimit) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (nodeLimit) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (l nodeLimit) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, command goredis.Cmder) error {
		// The map is reloaded in a goroutine of go-redis's own, where a panic would end the process.
		if err := containPanic(l.log, func() error { return next(ctx, command) }); err != nil {
			return err
		}
		if slots, ok := command.(*goredis.ClusterSlotsCmd); ok && countNodes(slots.Val()) > maxClusterNodes {
			return errTooManyNodes
		}
		return nil
	}
}

func countNodes(slots []goredis.ClusterSlot) int {
	nodes := make(map[string]bool)
	for _, slot := range slots {
		for _, node := range slot.Nodes {
			nodes[node.Addr] = true
		}
	}
	return len(nodes)
}
