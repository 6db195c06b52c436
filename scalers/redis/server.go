package redis

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// A round that expects more than lightBytes is heavy. It goes by itself, so that it cannot hold up a batch.
	lightBytes = 64 << 10
	// maxPayloadBytes is what one round asks for when it knows the sizes.
	maxPayloadBytes = 16 << 20

	heavyFix = "check that Redis is healthy, and keep large payloads out of the queues"
)

// heavyLimits leave a connection for the batches, and a turn for a second namespace.
var heavyLimits = fair.Limits{
	InAll: maxConnections - 1, PerNamespace: maxConnections - 2,
	What: "large reads of this Redis at once", NamespaceFix: heavyFix, InAllFix: heavyFix,
}

// endpoint holds all that decides which Redis is reached and as whom. Triggers share a server only
// if their endpoints are equal.
type endpoint struct {
	// addresses are separated by commas, since a slice cannot be compared.
	addresses                            string
	tls                                  connect.TLS
	cluster                              bool
	sentinelMaster                       string
	username, password, sentinelPassword trigger.Secret
	database                             int
}

func endpointOf(settings *settings) endpoint {
	addresses := make([]string, len(settings.Addresses))
	for i, address := range settings.Addresses {
		addresses[i] = address.String()
	}
	return endpoint{
		addresses: strings.Join(addresses, ","), tls: settings.TLS, cluster: settings.Cluster,
		sentinelMaster: settings.SentinelMaster, database: settings.Database,
		username: settings.Username, password: settings.Password, sentinelPassword: settings.SentinelPassword,
	}
}

// server is what the triggers of one endpoint share.
type server struct {
	endpoint endpoint
	network  *netguard.Guard
	log      *zap.Logger
	interval time.Duration
	tls      *tls.Config
	client   goredis.UniversalClient
	// life ends with Close.
	life context.Context
	end  context.CancelFunc

	// dials and breaks count new connections and lost ones.
	dials, breaks atomic.Uint64

	nodes      *nodes
	heavyTurns *fair.Turns
	catalog    *catalog
	lookout    lookout
	brokers    source.Shared[celeryNaming, *celeryBroker]
}

func newServer(at endpoint, env source.Env) *server {
	s := &server{
		endpoint: at, network: env.Network, log: env.Logger(), interval: env.Interval, tls: at.tls.Config(),
		heavyTurns: fair.NewTurns(heavyLimits),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.client = s.newClient()
	s.catalog = newCatalog(s)
	s.nodes = newNodes(s)
	s.lookout = lookout{server: s, watches: make(map[*watch]bool)}
	return s
}

func (s *server) Close() {
	s.end()
	_ = s.client.Close() // Nothing can be done about a connection that fails to close.
	s.lookout.running.Wait()
	s.nodes.wait()
	s.catalog.wait()
}

func (s *server) newRound() *round { return &round{Pipeliner: s.client.Pipeline()} }

// send runs one pipeline. Its error concerns the connection: each command keeps its own.
func (s *server) send(ctx context.Context, commands []goredis.Cmder) error {
	if len(commands) == 0 {
		return nil
	}
	pipeline := s.client.Pipeline()
	_ = pipeline.BatchProcess(ctx, commands...) // It only queues.
	_, err := pipeline.Exec(ctx)
	if err != nil && !slices.ContainsFunc(commands, hasFailed) {
		// A refused login leaves the commands without an error, and with values of zero.
		return err
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok && slices.ContainsFunc(commands, isUnanswered) {
		cluster.ReloadState(ctx)
	}
	if !slices.ContainsFunc(commands, isAnswered) {
		return err
	}
	return nil
}

func hasFailed(command goredis.Cmder) bool    { return command.Err() != nil }
func isAnswered(command goredis.Cmder) bool   { return command.Err() == nil || isReply(command.Err()) }
func isUnanswered(command goredis.Cmder) bool { return !isAnswered(command) }

// eachMaster calls visit for the server, or at once for every master of a cluster.
func (s *server) eachMaster(ctx context.Context, visit func(context.Context, *goredis.Client) error) error {
	contained := func(ctx context.Context, node *goredis.Client) error {
		return containPanic(s.log, func() error { return visit(ctx, node) })
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, contained)
	}
	return contained(ctx, s.client.(*goredis.Client))
}

// tenant is a server as the triggers of one namespace use it.
type tenant struct {
	*server
	namespace string
}

// run sends a round. After an error its commands must not be touched, as they may still be in flight.
func (t tenant) run(ctx context.Context, r *round) error {
	if r.Len() == 0 {
		return nil
	}
	if r.expectedBytes() <= lightBytes {
		return t.nodes.submit(ctx, r)
	}
	release, err := t.heavyTurns.Wait(ctx, t.namespace, fair.Proven)
	if err != nil {
		return err
	}
	defer release()
	return t.send(ctx, r.Cmds())
}
