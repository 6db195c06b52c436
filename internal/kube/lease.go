package kube

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// electionTimeout lets the leader try again before its Lease runs out.
	electionTimeout = 3 * time.Second
	// maxRefusals outlasts the moments in which a new role, or an API server that has just started, denies everything.
	maxRefusals = 8
)

// leaseLock is client-go's lock. It also notes what client-go's elector keeps to itself: rivals and refusals.
type leaseLock struct {
	resourcelock.LeaseLock
	log      *zap.Logger
	warnings rate.Sometimes
	// seen is the record that was last read, and failures counts the reads that failed.
	seen     []byte
	failures int

	holder   atomic.Value
	hasRival atomic.Bool
	// refusals counts the requests that were denied since the Lease last changed.
	refusals atomic.Int32
}

func newLeaseLock(c *Client, candidate Candidate) (*leaseLock, error) {
	shared := *c.api.client.Client
	shared.Timeout = electionTimeout
	config := &rest.Config{Host: c.api.client.Get().URL().String(), QPS: -1}
	leases, err := coordinationv1.NewForConfigAndClient(config, &shared)
	return &leaseLock{log: c.log, warnings: rate.Sometimes{Interval: 5 * time.Minute}, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: candidate.Namespace, Name: candidate.Lease},
		Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: candidate.Pod},
	}}, err
}

func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil, err
	}
	if err != nil {
		l.failures++
		return nil, nil, l.note(err)
	}
	// Only a change shows that the holder is alive.
	if holder := record.HolderIdentity; l.seen != nil && !bytes.Equal(raw, l.seen) && holder != "" && holder != l.Identity() {
		l.hasRival.Store(true)
		l.refusals.Store(0)
	}
	l.seen = raw
	l.holder.Store(record.HolderIdentity)
	// The elector times the Lease from the last change in these bytes. The leader could not renew during an
	// outage either, so it gets a whole term from the end of one.
	return record, fmt.Appendf(nil, "%d %s", l.failures, raw), nil
}

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.LeaseLock.Create(ctx, record))
}

func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.LeaseLock.Update(ctx, record))
}

// note passes its error on.
func (l *leaseLock) note(err error) error {
	if isRefusal(err) {
		l.refusals.Add(1)
	}
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		l.warnings.Do(func() { l.log.Warn("a request for the election failed", zap.Error(explain("elect a leader", err))) })
	}
	return err
}

// isRefusal covers a missing right, and the codes that admission policies and webhooks deny with.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (l *leaseLock) isDenied() bool { return l.refusals.Load() >= maxRefusals }

// lastHolder is from the last read. Just after this pod has taken the Lease, that is the pod which let it expire.
func (l *leaseLock) lastHolder() string {
	holder, _ := l.holder.Load().(string)
	return holder
}

// release must not run beside the elector, whose own ReleaseOnCancel would also release after an outage.
func (l *leaseLock) release(ctx context.Context) bool {
	record, _, err := l.Get(ctx)
	if err != nil || record.HolderIdentity != l.Identity() {
		return err == nil
	}
	record.HolderIdentity = ""
	return l.Update(ctx, *record) == nil
}
