package redis

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
)

// masterLifetime is how soon the sentinels are asked again. It matters only for a deposed master that
// they cannot reach: otherwise a failover closes our connections.
const masterLifetime = 10 * time.Second

// sentinels finds the master for each new connection. go-redis's failover client is not used, because
// a garbled reply makes it panic in a goroutine of its own.
type sentinels struct {
	server *server
	// master is the last answer, which serves while no sentinel gives one.
	master atomic.Pointer[string]
}

// sentinelError is a failure to ask the sentinels, as opposed to one of the master.
type sentinelError struct{ cause error }

func (*sentinelError) Error() string { return "no sentinel named a master" }

func (s *sentinels) dialMaster(ctx context.Context, network, _ string) (net.Conn, error) {
	master, err := s.ask(ctx)
	if err == nil {
		s.master.Store(&master)
	} else if last := s.master.Load(); last != nil {
		master = *last
	} else {
		return newFailedConn(&sentinelError{err}), nil
	}
	return s.server.dial(ctx, network, master)
}

// ask takes the first answer, so that a sentinel that hangs costs nothing.
func (s *sentinels) ask(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, source.ReadTimeout/2)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	defer context.AfterFunc(s.server.life, cancel)()

	type answer struct {
		master string
		err    error
	}
	addresses := strings.Split(s.server.endpoint.addresses, ",")
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		asking.Go(func() {
			master, err := s.askOne(ctx, address)
			answers <- answer{master, err}
		})
	}
	var failure error
	for range addresses {
		got := <-answers
		if got.err == nil {
			return got.master, nil
		}
		// What a sentinel said tells more than that another is down.
		if !isReply(failure) {
			failure = got.err
		}
	}
	return "", failure
}

func (s *sentinels) askOne(ctx context.Context, address string) (master string, err error) {
	defer recoverTo(&err)
	options := s.server.options().Simple()
	options.Addr, options.DB, options.MaxRetries = address, 0, -1
	options.Username, options.Password = "", string(s.server.endpoint.sentinelPassword)
	options.Dialer = func(ctx context.Context, _, address string) (net.Conn, error) {
		// A sentinel's lost connection says nothing about the master.
		return s.server.open(ctx, address, new(atomic.Uint64)), nil
	}
	client := goredis.NewSentinelClient(options)
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	found, err := client.GetMasterAddrByName(ctx, s.server.endpoint.sentinelMaster).Result()
	switch {
	case errors.Is(err, goredis.ErrClosed), err != nil && ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", err
	case len(found) != 2:
		return "", errGarbled
	}
	return net.JoinHostPort(found[0], found[1]), nil
}
