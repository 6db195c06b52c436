package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// maxConnections is per node, subscriptions aside.
	maxConnections = 4
	// A round that expects more than lightBytes goes by itself, so that it cannot hold up a batch.
	lightBytes = 64 << 10
	// maxPayloadBytes is what one round asks for when it knows the sizes.
	maxPayloadBytes = 16 << 20
	// Dropping idle connections first keeps a server's own timeout from looking like a restart.
	idleTime = 20 * time.Second
)

// endpoint holds all that decides which Redis is reached and as whom. Triggers share a server only
// if their endpoints are equal.
type endpoint struct {
	addresses                            string
	tls, cluster                         bool
	ca, sentinelMaster                   string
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
		ca: settings.CA, sentinelMaster: settings.SentinelMaster, database: settings.Database,
		username: settings.Username, password: settings.Password, sentinelPassword: settings.SentinelPassword,
	}
}

// server is what the triggers of one endpoint share.
type server struct {
	endpoint endpoint
	network  *netguard.Guard
	tls      *tls.Config
	client   goredis.UniversalClient
	// life ends with Close.
	life context.Context
	end  context.CancelFunc

	batches *batcher[struct{}]
	// heavy holds a token for each round that goes by itself.
	heavy    chan struct{}
	identity identity
	catalog  catalog
	brokers  source.Shared[celeryNaming, *celeryBroker]
}

func newServer(at endpoint, env source.Env) *server {
	s := &server{endpoint: at, network: env.Network, heavy: make(chan struct{}, 2)}
	s.life, s.end = context.WithCancel(context.Background())
	s.identity.interval = env.Interval
	s.catalog = catalog{turn: make(chan struct{}, 1), found: make(map[search]listing)}
	if at.tls {
		s.tls = &tls.Config{MinVersion: tls.VersionTLS12}
		if at.ca != "" {
			s.tls.RootCAs = x509.NewCertPool()
			s.tls.RootCAs.AppendCertsFromPEM([]byte(at.ca))
		}
	}
	s.client = s.newClient()
	s.batches = newBatcher(s.life, func(ctx context.Context, commands []*goredis.Cmd) (struct{}, error) {
		return struct{}{}, s.send(ctx, commands)
	})
	return s
}

func (s *server) newClient() goredis.UniversalClient {
	options := s.options()
	if s.endpoint.cluster {
		return newClusterClient(options.Cluster())
	}
	if s.endpoint.sentinelMaster != "" {
		options.Dialer, options.ConnMaxLifetime = (&sentinels{server: s}).dialMaster, masterLifetime
	}
	return goredis.NewClient(options.Simple())
}

func (s *server) options() *goredis.UniversalOptions {
	at := s.endpoint
	return &goredis.UniversalOptions{
		Addrs: strings.Split(at.addresses, ","), DB: at.database, Username: string(at.username), Password: string(at.password),
		Dialer: s.dial, Protocol: 2, DisableIdentity: true, ContextTimeoutEnabled: true,
		DialTimeout: source.ReadTimeout, ReadTimeout: source.ReadTimeout, WriteTimeout: source.ReadTimeout,
		PoolSize: maxConnections, ConnMaxIdleTime: idleTime, ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10,
		// After a restart every pooled connection is dead, and each costs one try to find out.
		MaxRetries: maxConnections, MinRetryBackoff: -1, MaxRetryBackoff: -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// dial also serves the addresses that sentinels and cluster nodes name, so the guard checks those too.
func (s *server) dial(ctx context.Context, _, address string) (net.Conn, error) {
	defer s.identity.dials.Add(1)
	return s.open(ctx, address, &s.identity.breaks), nil
}

// open adds to breaks if the connection fails, now or later.
func (s *server) open(ctx context.Context, address string, breaks *atomic.Uint64) net.Conn {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	conn, err := s.connect(ctx, address)
	if err != nil {
		breaks.Add(1)
		return newFailedConn(err)
	}
	return &checkedConn{Conn: conn, breaks: breaks}
}

func (s *server) connect(ctx context.Context, address string) (net.Conn, error) {
	conn, err := s.network.DialContext(ctx, "tcp", address)
	if err != nil || s.tls == nil {
		return conn, err
	}
	config := s.tls.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // The handshake's error says more.
		return nil, err
	}
	return secured, nil
}

// run sends a round. After an error its commands must not be touched, as they may still be in flight.
func (s *server) run(ctx context.Context, r *round) error {
	if len(r.commands) == 0 {
		return nil
	}
	if r.weight() <= lightBytes {
		_, err := s.batches.submit(ctx, r)
		return err
	}
	select {
	case s.heavy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-s.heavy }()
	return s.send(ctx, r.commands)
}

// send runs one pipeline. Its error concerns the connection: each command keeps its own.
func (s *server) send(ctx context.Context, commands []*goredis.Cmd) error {
	if len(commands) == 0 {
		return nil
	}
	pipeline := s.client.Pipeline()
	for _, command := range commands {
		_ = pipeline.Process(ctx, command) // It only queues.
	}
	_, err := pipeline.Exec(ctx)
	answered, failed := false, false
	for _, command := range commands {
		// A refused login leaves the commands with neither a value nor an error.
		skipped := command.Err() == nil && command.Val() == nil
		if skipped {
			command.SetErr(cmp.Or(err, errGarbled))
		}
		lost := skipped || command.Err() != nil && !isReply(command.Err())
		answered, failed = answered || !lost, failed || lost
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok && failed {
		cluster.ReloadState(ctx)
	}
	if !answered {
		return cmp.Or(err, errGarbled)
	}
	// Asked after the commands, so that the first reply of a new process is known to be one.
	return s.identity.check(ctx, s)
}

// eachMaster calls visit for the server, or at once for every master of a cluster.
func (s *server) eachMaster(ctx context.Context, visit func(context.Context, *goredis.Client) error) error {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *goredis.Client) (err error) {
			defer recoverTo(&err)
			return visit(ctx, node)
		})
	}
	return visit(ctx, s.client.(*goredis.Client))
}

func (s *server) Close() {
	s.end()
	_ = s.client.Close() // Nothing can be done about a connection that fails to close.
	s.batches.wait()
}
