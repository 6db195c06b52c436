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
	"golang.org/x/sync/singleflight"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
)

const (
	// masterLifetime is how soon the sentinels are asked again. It matters only for a deposed master that
	// they cannot reach: otherwise a failover closes our connections.
	masterLifetime = 10 * time.Second
	// lastMasterAfter is how long slow sentinels may hold up a connection to the master that they last named.
	lastMasterAfter = source.ReadTimeout / 2
)

// sentinels finds the master for each new connection.
//
// go-redis's failover client would let one server end the process. In 9.22, four bytes from a sentinel
// ("*0\r\n", as the master's address or as an event) make it panic in a goroutine of its own, where
// nothing can recover. It also gives up a healthy master while no sentinel answers.
type sentinels struct {
	server  *server
	lookups singleflight.Group
	// master is the last answer, which serves while no sentinel gives one.
	master atomic.Pointer[string]
}

func (s *sentinels) dialMaster(ctx context.Context, network, _ string) (net.Conn, error) {
	err := s.awaitLookup(ctx)
	master := s.master.Load()
	if master == nil {
		return newFailedConn(err), nil
	}
	return s.server.dial(ctx, network, *master)
}

// awaitLookup leaves a slow lookup running, so that its answer serves the next connection.
func (s *sentinels) awaitLookup(ctx context.Context) error {
	if s.master.Load() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastMasterAfter)
		defer cancel()
	}
	select {
	case result := <-s.lookups.DoChan("", func() (any, error) { return nil, s.lookUp() }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lookUp asks all sentinels and stores the first answer, so that one that hangs costs nothing.
func (s *sentinels) lookUp() error {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(s.server.life, netguard.DialTimeout)
	defer cancel()

	type answer struct {
		master string
		err    error
	}
	addresses := strings.Split(s.server.endpoint.addresses, ",")
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		asking.Go(func() {
			var got answer
			got.err = containPanic(s.server.log, func() (err error) {
				got.master, err = s.ask(ctx, address)
				return err
			})
			answers <- got
		})
	}
	var failure error
	for range addresses {
		got := <-answers
		if got.err == nil {
			s.master.Store(&got.master)
			return nil
		}
		// That a sentinel knows no master tells more than that another is down.
		if !errors.Is(failure, errNoMaster) {
			failure = got.err
		}
	}
	return failure
}

func (s *sentinels) ask(ctx context.Context, address string) (master string, err error) {
	options := s.server.options().Simple()
	options.Addr, options.DB, options.MaxRetries = address, 0, -1
	options.Username, options.Password = "", string(s.server.endpoint.sentinelPassword)
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		// A sentinel's lost connection says nothing about the master, so it is counted nowhere.
		return s.server.open(ctx, address, new(atomic.Uint64)), nil
	}
	client := goredis.NewSentinelClient(options)
	defer client.Close()
	// Cancelling the context alone does not end a read.
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	found, err := client.GetMasterAddrByName(ctx, s.server.endpoint.sentinelMaster).Result()
	switch {
	case isReply(err):
		return "", errNoMaster
	case err != nil && ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", err
	case len(found) != 2:
		return "", errGarbled
	}
	return net.JoinHostPort(found[0], found[1]), nil
}
