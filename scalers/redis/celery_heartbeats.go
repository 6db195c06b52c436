package redis

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// pingEvery finds a subscription that has died in silence.
	pingEvery        = 5 * time.Second
	resubscribeAfter = 500 * time.Millisecond
	// workerMemory outlasts the long task of a solo worker, which sends nothing meanwhile.
	workerMemory = 6 * time.Hour
)

// heartbeats listens to the events that Celery's workers publish every two seconds.
type heartbeats struct {
	life    context.Context
	server  *server
	channel string
	start   sync.Once
	running sync.WaitGroup

	mu sync.RWMutex
	// byHost is by the first label of the host.
	byHost map[string][]worker
	count  int
	state  subscription
}

type subscription struct {
	// since is zero while there is no subscription.
	since  time.Time
	denied bool
	// lastNewcomer is when a worker was last heard for the first time.
	lastNewcomer time.Time
}

type worker struct {
	heartbeat
	heard time.Time
}

func newHeartbeats(life context.Context, s *server, prefix string) *heartbeats {
	channel := prefix + "/" + strconv.Itoa(s.endpoint.database) + ".celeryev/worker."
	return &heartbeats{life: life, server: s, channel: channel, byHost: make(map[string][]worker)}
}

// listen starts the subscription, unless it has been started.
func (h *heartbeats) listen() { h.start.Do(func() { h.running.Go(h.keepSubscribed) }) }

func (h *heartbeats) wait() { h.running.Wait() }

func (h *heartbeats) keepSubscribed() {
	for h.life.Err() == nil {
		denied := isDenied(h.subscribe())
		h.setState(time.Time{}, denied)
		pause := resubscribeAfter
		if denied {
			pause = retryExtras
		}
		select {
		case <-time.After(pause):
		case <-h.life.Done():
		}
	}
}

// subscribe returns when the subscription fails.
func (h *heartbeats) subscribe() (err error) {
	defer recoverTo(&err)
	events := h.server.client.Subscribe(h.life, h.channel+"online", h.channel+"heartbeat", h.channel+"offline")
	defer events.Close()
	defer context.AfterFunc(h.life, func() { _ = events.Close() })()
	subscribed := false
	for heard, pinged := time.Now(), time.Now(); time.Since(heard) < 3*pingEvery; {
		// The ping also renews the connection's allowance of reply bytes.
		if time.Since(pinged) >= pingEvery {
			if err := events.Ping(h.life); err != nil {
				return err
			}
			pinged = time.Now()
		}
		event, err := events.ReceiveTimeout(h.life, pingEvery)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		// A refused ping proves the connection as well as an answered one.
		if err != nil && (!subscribed || !isDenied(err)) {
			return err
		}
		if heard = time.Now(); !subscribed {
			subscribed = true
			h.setState(heard, false)
		}
		if message, ok := event.(*goredis.Message); ok {
			if beat, ok := parseHeartbeat(message.Payload); ok {
				h.record(beat, heard)
			}
		}
	}
	return os.ErrDeadlineExceeded
}

func (h *heartbeats) setState(since time.Time, denied bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state.since, h.state.denied = since, denied
}

func (h *heartbeats) record(beat heartbeat, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	host := firstLabel(beat.host())
	if i := slices.IndexFunc(h.byHost[host], func(w worker) bool { return w.Name == beat.Name }); i >= 0 {
		h.byHost[host][i] = worker{beat, now}
		return
	}
	if now.Sub(h.state.lastNewcomer) > time.Second {
		h.sweep(now)
	}
	if h.count < maxEntries {
		h.byHost[host] = append(h.byHost[host], worker{beat, now})
		h.count++
		h.state.lastNewcomer = now
	}
}

// sweep makes room. Only a newcomer needs any, and pods' names are rarely used twice.
func (h *heartbeats) sweep(now time.Time) {
	h.count = 0
	for host, workers := range h.byHost {
		h.byHost[host] = slices.DeleteFunc(workers, func(w worker) bool {
			return now.Sub(w.heard) > workerMemory || w.offline() && now.Sub(w.heard) > time.Minute
		})
		h.count += len(h.byHost[host])
	}
	maps.DeleteFunc(h.byHost, func(_ string, workers []worker) bool { return len(workers) == 0 })
}

func (w worker) offline() bool { return w.Type == "worker-offline" }

func (h *heartbeats) subscription() subscription {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.state
}

// on returns the workers on these hosts.
func (h *heartbeats) on(hosts []string) []worker {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var found []worker
	for _, host := range hosts {
		for _, w := range h.byHost[firstLabel(host)] {
			if w.runsOn(host) {
				found = append(found, w)
			}
		}
	}
	return found
}

// matching returns the workers that keep accepts.
func (h *heartbeats) matching(keep func(host, name string) bool) []worker {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var found []worker
	for _, workers := range h.byHost {
		for _, w := range workers {
			if keep(w.host(), w.Name) {
				found = append(found, w)
			}
		}
	}
	return found
}
