package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
)

const (
	// A standby polls every 1 to 2.2 s, so it replaces a silent leader after 12 to 16.4 s.
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = time.Second
	// relabelEvery is how soon the leader restores a label that somebody has removed.
	relabelEvery = 10 * time.Second
	// successorTimeout leaves time for a new pod to start, where there is no standby.
	successorTimeout = 15 * time.Second
	electionPoll     = 250 * time.Millisecond
)

// Candidate is a pod that stands for a Lease in its own namespace.
type Candidate struct {
	Namespace, Lease, Pod string
	// Label and Value are what the Service selects. A pod starts with them and a standby takes them off, so
	// the Service keeps its endpoints where inferscale may change nothing.
	Label, Value string
}

// Election decides which replica leads, and keeps the Service's label on that one alone.
type Election struct {
	Candidate
	client  *Client
	lock    *leaseLock
	elector *leaderelection.LeaderElector
}

// NewElection does no I/O.
func (c *Client) NewElection(candidate Candidate) (*Election, error) {
	lock, err := newLeaseLock(c, candidate)
	if err != nil {
		return nil, err
	}
	// The callbacks are of no use here: they end a term whenever the API server is away.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	return &Election{Candidate: candidate, client: c, lock: lock, elector: elector}, err
}

// Leader names the pod that was last seen to hold the Lease, or is "".
func (e *Election) Leader() string { return e.elector.GetLeader() }

// HasRival reports that this pod has left the Service, and has seen another renew the Lease.
func (e *Election) HasRival() bool { return e.lock.hasRival.Load() }

// Run stands by until it is this pod's turn, and leads until ctx ends or another pod holds the Lease, which is
// an error. After ctx has ended, it returns once the Service can lead to a successor.
//
// A pod that is denied the election leads without it. Unless it is deposed, it is left to the caller to resign.
func (e *Election) Run(ctx context.Context, lead func(context.Context), resign func(isStillLeader bool)) error {
	campaign, endCampaign := context.WithCancel(e.client.ctx)
	var campaigning sync.WaitGroup
	campaigning.Go(func() { e.campaign(campaign) })
	defer endCampaign()

	hasLed := until(ctx, func() bool { return e.elector.IsLeader() || e.lock.isDenied() })
	if hasLed {
		if !e.elector.IsLeader() {
			e.client.log.Warn("the election is denied, so every replica answers by itself: " +
				"let inferscale get, create and update its Lease, and get and patch its own pods. " +
				"No admission policy may require their label " + e.Label)
		}
		e.lock.hasRival.Store(false)
		silent := e.lock.lastHolder()
		lead(ctx)
		e.keepLabel(ctx, silent)
		if e.HasRival() {
			resign(false)
			_ = e.setLabel(e.client.ctx, e.Pod, false) // The new leader does so too, and so does a restart.
			return fmt.Errorf("the pod %s has taken the Lease %s: start again, to stand by", e.Leader(), e.Lease)
		}
		if e.elector.IsLeader() {
			resign(true)
		}
	}
	endCampaign()
	campaigning.Wait()
	if e.elector.IsLeader() && e.lock.release(e.client.ctx) && hasLed {
		e.awaitSuccessor()
	}
	return nil
}

// campaign first leaves the Service: a new pod has the label, and so may a container that has restarted.
func (e *Election) campaign(ctx context.Context) {
	// Once it has been denied it leads, so it keeps the label if it gets the right after all.
	for ctx.Err() == nil && e.lock.note(e.setLabel(ctx, e.Pod, e.lock.isDenied())) != nil {
		if sleep(ctx, retryPeriod); e.lock.isDenied() {
			sleep(ctx, relabelEvery)
		}
	}
	for ctx.Err() == nil {
		e.elector.Run(ctx)
	}
}

// keepLabel also takes the label off a predecessor that went silent. It returns when the term is over.
func (e *Election) keepLabel(ctx context.Context, silent string) {
	for due := time.Now(); ctx.Err() == nil && !e.HasRival(); sleep(ctx, electionPoll) {
		if time.Now().Before(due) {
			continue
		}
		err := e.lock.note(e.setLabel(ctx, e.Pod, true))
		if err == nil && silent != "" && silent != e.Pod {
			if err := e.setLabel(ctx, silent, false); err == nil || apierrors.IsNotFound(err) {
				silent = ""
			}
		}
		if due = time.Now().Add(relabelEvery); err != nil && !isRefusal(err) {
			due = time.Now().Add(retryPeriod)
		}
	}
}

// setLabel also raises the leader's deletion cost, so that a rollout stops it last and hands over only once.
func (e *Election) setLabel(ctx context.Context, pod string, isOn bool) error {
	var value, cost *string
	if isOn {
		value, cost = &e.Value, new("1")
	}
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	patch := metadataPatch{
		Labels: map[string]*string{e.Label: value}, Annotations: annotationPatch{corev1.PodDeletionCost: cost},
	}
	return sendPatch(ctx, e.client.api.pods(http.MethodPatch, e.Namespace).Name(pod), patch, new(corev1.Pod))
}

// awaitSuccessor leaves the label on meanwhile, since a Service with no other endpoint uses one that is stopping.
func (e *Election) awaitSuccessor() {
	ctx, cancel := context.WithTimeout(e.client.ctx, successorTimeout)
	defer cancel()
	var err error
	until(ctx, func() bool {
		err = e.checkSuccessor(ctx)
		return err == nil || apierrors.IsForbidden(err)
	})
	if err != nil {
		e.client.log.Warn("stopping with no other replica in the Service")
		return
	}
	_ = e.setLabel(ctx, e.Pod, false) // The Service prefers the successor anyway.
}

func (e *Election) checkSuccessor(ctx context.Context) error {
	record, _, err := e.lock.Get(ctx)
	if err != nil {
		return err
	}
	var pod corev1.Pod
	if err := e.client.api.pods(http.MethodGet, e.Namespace).Name(record.HolderIdentity).Do(ctx).Into(&pod); err != nil {
		return err
	}
	isReady := PodCondition(&pod, corev1.PodReady).Status == corev1.ConditionTrue
	if pod.Labels[e.Label] != e.Value || pod.DeletionTimestamp != nil || !isReady {
		return errors.New("the Service does not lead to the new leader yet")
	}
	return nil
}

// until polls a condition, and returns false if ctx ends first.
func until(ctx context.Context, isMet func() bool) bool {
	for ; ctx.Err() == nil; sleep(ctx, electionPoll) {
		if isMet() {
			return true
		}
	}
	return false
}
