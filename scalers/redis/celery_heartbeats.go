package redis

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/scalers/celery"
)

const (
	// pingEvery finds a subscription that has died in silence.
	pingEvery        = 5 * time.Second
	subscriptionDead = 3 * pingEvery
	resubscribeAfter = 500 * time.Millisecond
	// A ping also renews the connection's allowance of reply bytes, which 15,000 workers use up in 5 s.
	pingAfterBytes = maxReplyBytes / 4
)

// heartbeats listens to the events that Celery's workers publish every two seconds.
type heartbeats struct {
	life          context.Context
	server        *server
	channelPrefix string
	start         sync.Once
	running       sync.WaitGroup

	roster celery.Roster
}

func newHeartbeats(life context.Context, s *server, keyPrefix string) *heartbeats {
	channelPrefix := keyPrefix + "/" + strconv.Itoa(s.endpoint.database) + ".celeryev/"
	return &heartbeats{life: life, server: s, channelPrefix: channelPrefix}
}

// listen starts the subscription, unless it has been started.
func (h *heartbeats) listen() { h.start.Do(func() { h.running.Go(h.keepSubscribed) }) }

func (h *heartbeats) wait() { h.running.Wait() }

func (h *heartbeats) keepSubscribed() {
	for h.life.Err() == nil {
		// go-redis panics on an event of the wrong shape.
		err := containPanic(h.server.log, h.subscribe)
		h.roster.SetSubscription(celery.Subscription{Denied: isDenied(err)})
		pause := resubscribeAfter
		if isDenied(err) {
			pause = retryDeniedAfter
		}
		select {
		case <-time.After(pause):
		case <-h.life.Done():
		}
	}
}

// subscribe returns when the subscription fails.
func (h *heartbeats) subscribe() error {
	prefix := h.channelPrefix + "worker."
	events := h.server.client.Subscribe(h.life, prefix+"online", prefix+"heartbeat", prefix+"offline")
	defer events.Close()
	defer context.AfterFunc(h.life, func() { _ = events.Close() })()
	subscribed, hearsTasks, bytesSincePing := false, false, 0
	heard, pinged := time.Now(), time.Now()
	for time.Since(heard) < subscriptionDead {
		if time.Since(pinged) >= pingEvery || bytesSincePing >= pingAfterBytes {
			if err := events.Ping(h.life); err != nil {
				return err
			}
			pinged, bytesSincePing = time.Now(), 0
		}
		if subscribed && hearsTasks != h.roster.IsTimed() {
			hearsTasks = !hearsTasks
			if err := h.hearTasks(events, hearsTasks); err != nil {
				return err
			}
		}
		event, err := events.ReceiveTimeout(h.life, pingEvery)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		// A refused ping proves the connection as well as an answered one, and no count depends on task events.
		if err != nil && (!subscribed || !isDenied(err)) {
			return err
		}
		heard = time.Now()
		if !subscribed {
			subscribed = true
			h.roster.SetSubscription(celery.Subscription{Since: heard})
		}
		if message, ok := event.(*goredis.Message); ok {
			bytesSincePing += len(message.Payload)
			if !strings.HasPrefix(message.Channel, prefix) {
				h.roster.RecordTasks(parseTaskEvents(message.Payload), heard)
			} else if beat, ok := parseHeartbeat(message.Payload); ok {
				h.roster.Record(beat, heard)
			}
		}
	}
	return os.ErrDeadlineExceeded
}

// hearTasks adds or drops the events of workers that run with -E. The prefork pool sends them in batches.
func (h *heartbeats) hearTasks(events *goredis.PubSub, wanted bool) error {
	var channels []string
	for _, kind := range []string{"multi", "started", "succeeded", "failed", "retried"} {
		channels = append(channels, h.channelPrefix+"task."+kind)
	}
	if wanted {
		return events.Subscribe(h.life, channels...)
	}
	return events.Unsubscribe(h.life, channels...)
}
