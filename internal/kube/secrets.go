package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
)

// Secrets are read by name and on a timer. A watch would need the right to list them all, or a connection each.
const (
	// Routine reads are minSecretsRoutine apart, or more if together they would pass secretsReadsPerSecond.
	minSecretsRoutine     = 30 * time.Second
	secretsReadsPerSecond = 10
	// hurriedAfter is how soon a trigger that fails has its Secrets read again. All such reads together get
	// another secretsReadsPerSecond.
	hurriedAfter = 3 * time.Second
)

// secretsKey is the same for triggers that take the same values from one TriggerAuthentication.
type secretsKey struct {
	namespace, kind, name string
	vacancies             trigger.Vacancies
	// withheld, if set, says what to do so that Secrets are read. Until then only the parameters' names are.
	withheld string
}

// secrets keeps the values that one TriggerAuthentication gives. Its triggers' samples set off the reads.
type secrets struct {
	client *Client
	key    secretsKey
	ctx    context.Context
	cancel context.CancelFunc
	// first opens when the first read has succeeded or failed.
	first *latch

	// mu guards the fields below.
	mu       sync.Mutex
	supply   trigger.Supply
	schedule schedule
	// lastRead is when the last read ended, and due when the next should begin.
	lastRead, due time.Time
	reading       bool
}

func newSecrets(client *Client, key secretsKey) *secrets {
	s := &secrets{client: client, key: key, first: newLatch(), supply: trigger.Supply{Pending: true}}
	s.ctx, s.cancel = context.WithCancel(client.ctx)
	client.secretsCount.Add(1)
	return s
}

func (s *secrets) Close() {
	s.cancel()
	s.client.secretsCount.Add(-1)
}

// current does not wait for the read that it may start.
func (s *secrets) current() trigger.Supply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.reading && !time.Now().Before(s.due) {
		s.queueRead()
	}
	return s.supply
}

func (s *secrets) hurry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	mayRead := !s.reading && !s.schedule.timedOut && s.client.reachable() == nil
	if mayRead && time.Since(s.lastRead) >= hurriedAfter && s.client.hurriedReads.Allow() {
		s.queueRead()
	}
}

// queueRead needs mu.
func (s *secrets) queueRead() {
	s.reading = true
	s.client.requests.Go(s.key.namespace, s.schedule.priority(), func() {
		var supply trigger.Supply
		err := s.client.contain(func() (err error) {
			supply, err = s.client.readSupply(s.ctx, s.key)
			return err
		})
		s.finishRead(supply, err)
	})
}

// finishRead keeps the known values if the read failed. An API server that has just started may even deny
// a right for a moment.
func (s *secrets) finishRead(supply trigger.Supply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.first.open()
	if err != nil {
		// With nothing known yet, any parameter may be missing. But one who asks for no Secret may have denied the right.
		isDeclined := s.key.withheld != "" && errors.Is(err, errNoSecretsRight)
		refuses := (s.supply.Pending || s.supply.Refuses) && !isDeclined
		supply = trigger.Supply{Values: s.supply.Values, Problem: err.Error(), Refuses: refuses}
	}
	if errors.Is(err, errNoSecretsRight) {
		// A trigger that works without the right may go on so for good, and needs no early retry.
		err = nil
	}
	routine := max(minSecretsRoutine, time.Duration(s.client.secretsCount.Load())*time.Second/secretsReadsPerSecond)
	s.supply, s.reading, s.lastRead = supply, false, time.Now()
	s.due = s.lastRead.Add(s.schedule.next(err, routine))
}
