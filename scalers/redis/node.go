package redis

import (
	"context"
	"sync"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
)

// reportRestFactor keeps INFO to a tenth of the time, however many triggers ask for it.
const reportRestFactor = 10

// node is one master: the server, or a shard of a cluster. Each has its own batches, so that one that
// hangs holds up only the triggers whose keys it has.
type node struct {
	batches *batcher[struct{}]
	reports *batcher[*report]
	// latest is nil until the first report.
	latest atomic.Pointer[report]
}

func (s *server) newNode(client *goredis.Client) *node {
	n := new(node)
	send := func(ctx context.Context, commands []goredis.Cmder) (struct{}, error) {
		return struct{}{}, s.send(ctx, commands)
	}
	ask := func(ctx context.Context, _ []goredis.Cmder) (*report, error) {
		found, err := s.askReport(ctx, client)
		if err == nil {
			n.latest.Store(found)
		}
		return found, err
	}
	n.batches = &batcher[struct{}]{life: s.life, log: s.log, flush: send}
	n.reports = &batcher[*report]{life: s.life, log: s.log, flush: ask, restFactor: reportRestFactor}
	return n
}

// nodes finds the master of a key.
type nodes struct {
	server *server
	// only is the server's node, or nil for a cluster.
	only *node

	// firstMap has the triggers load a cluster's map together. go-redis would load it once for each.
	firstMap *batcher[struct{}]
	hasMap   atomic.Bool
	// mu guards shards.
	mu     sync.Mutex
	shards map[*goredis.Client]*node
}

func newNodes(s *server) *nodes {
	n := &nodes{server: s, shards: make(map[*goredis.Client]*node)}
	if client, ok := s.client.(*goredis.Client); ok {
		n.only = s.newNode(client)
	}
	loadMap := func(ctx context.Context, _ []goredis.Cmder) (struct{}, error) {
		_, err := n.masterOf(ctx, "")
		n.hasMap.Store(err == nil)
		return struct{}{}, err
	}
	n.firstMap = &batcher[struct{}]{life: s.life, log: s.log, flush: loadMap}
	return n
}

func (n *nodes) masterOf(ctx context.Context, key string) (*goredis.Client, error) {
	return n.server.client.(*goredis.ClusterClient).MasterForKey(ctx, key)
}

func (n *nodes) of(ctx context.Context, key string) (*node, error) {
	if n.only != nil {
		return n.only, nil
	}
	if !n.hasMap.Load() {
		if _, err := n.firstMap.submit(ctx, n.server.newRound()); err != nil {
			return nil, err
		}
	}
	master, err := n.masterOf(ctx, key)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.shards[master] == nil {
		if len(n.shards) >= maxClusterNodes {
			// Masters that have left add up. Those that remain come back on their next use.
			clear(n.shards)
		}
		n.shards[master] = n.server.newNode(master)
	}
	return n.shards[master], nil
}

// submit puts each command of a round into the next batch of its master.
func (n *nodes) submit(ctx context.Context, r *round) error {
	if n.only != nil {
		_, err := n.only.batches.submit(ctx, r)
		return err
	}
	var masters []*node
	parts := make(map[*node]*round)
	for _, command := range r.Cmds() {
		master, err := n.of(ctx, keyOf(command))
		if err != nil {
			return err
		}
		if parts[master] == nil {
			masters = append(masters, master)
			parts[master] = n.server.newRound()
			parts[master].payload = r.payload
		}
		_ = parts[master].Process(ctx, command) // It only queues.
	}
	for _, master := range masters {
		if _, err := master.batches.submit(ctx, parts[master]); err != nil {
			return err
		}
	}
	return nil
}

// keyOf knows the commands that the layouts send.
func keyOf(command goredis.Cmder) string {
	position := 1
	switch command.Name() {
	case "xinfo", "memory":
		position = 2
	case "eval_ro":
		position = 3
	}
	key, _ := command.Args()[position].(string)
	return key
}

// wait returns once the batchers' goroutines have gone. The server's life must have ended.
func (n *nodes) wait() {
	n.firstMap.wait()
	if n.only != nil {
		n.only.wait()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, shard := range n.shards {
		shard.wait()
	}
}

func (n *node) wait() {
	n.batches.wait()
	n.reports.wait()
}
