package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Authentication follows one trigger's authenticationRef, which KEDA does not pass to an external scaler.
//
// Anyone who can call inferscale may claim any namespace and name. So a Secret is read only while the caller's
// keys are those of a trigger in the object on the API server: the Secret then goes where that object says.
// Its methods must not be called concurrently.
type Authentication struct {
	client      *Client
	ref         Ref
	readSecrets bool
	fingerprint fingerprint
	literals    literals
	// hasVariables means that the call has FromEnv keys, whose values no object shows.
	hasVariables bool
	// owners is nil if the Ref is not valid.
	owners   *owners
	releases []func()

	// asked is set by the first Supply, after which nothing waits.
	asked bool
	// vacancies is nil until an authenticationRef is found.
	vacancies *trigger.Vacancies
	// secrets is nil unless a TriggerAuthentication is followed.
	secrets        *secrets
	releaseSecrets func()
	last           trigger.Supply
}

// Authenticate does not wait for the API server. With readSecrets, the Ref must hold all of the call's metadata.
// Without it, nothing more is read than for Follow, and a supply can only say how to turn it on.
func (c *Client) Authenticate(ref Ref, readSecrets bool) *Authentication {
	a := &Authentication{
		client: c, ref: ref, readSecrets: readSecrets, fingerprint: c.publicKeys.fingerprint(ref.Metadata),
	}
	a.literals, a.hasVariables = digestLiterals(ref.Metadata)
	if ref.validate() != nil {
		return a
	}
	_, releaseHeartbeat := c.heartbeat.Acquire(struct{}{}, c.startHeartbeat)
	owners, releaseOwners := c.owners.Acquire(ref.Namespace, func() *owners { return c.watchOwners(ref.Namespace) })
	a.owners, a.releases = owners, []func(){releaseHeartbeat, releaseOwners}
	return a
}

// Close ends the reads that no other trigger needs.
func (a *Authentication) Close() {
	a.leaveSecrets()
	for _, release := range a.releases {
		release()
	}
}

// Supply reads from caches. Only the first call waits for them, at most until ctx ends. While the API server
// is away, it returns the last known values.
func (a *Authentication) Supply(ctx context.Context) trigger.Supply {
	if a.owners == nil {
		return trigger.Supply{}
	}
	if !a.asked && a.readSecrets {
		a.awaitFirst(ctx)
	}
	a.asked = true

	stale := cmp.Or(a.client.reachable(), a.owners.objects.stale(), a.owners.jobs.stale())
	found, err := a.owners.find(a.ref.Name, a.fingerprint)
	switch {
	case a.client.reachable() == nil && (err == nil || stale == nil):
		a.last = a.supplyFrom(found)
	case errors.Is(stale, errNotRead):
		return trigger.Supply{Pending: true}
	case a.readSecrets && a.last.Values == nil:
		return trigger.Supply{Problem: fmt.Sprintf("no authenticationRef can be looked up: %v", stale)}
	}
	return a.last
}

// awaitFirst does not wait if too many other calls already do.
func (a *Authentication) awaitFirst(ctx context.Context) {
	a.asked = true
	if err := a.client.firstCalls.Take(a.ref.Namespace, 1); err != nil {
		return
	}
	defer a.client.firstCalls.Return(a.ref.Namespace, 1)
	if a.Supply(ctx).Pending {
		a.owners.awaitFirst(ctx)
	}
	if a.Supply(ctx).Pending && a.secrets != nil {
		a.secrets.first.wait(ctx)
	}
}

// Doubt is the hint that the trigger fails, as it would after a rotation.
func (a *Authentication) Doubt() {
	if a.secrets != nil {
		a.secrets.hurry()
	}
}

// supplyFrom takes nil if there is no such object.
func (a *Authentication) supplyFrom(found *owner) trigger.Supply {
	key, problem := a.choose(found)
	if key.name == "" {
		a.leaveSecrets()
		return trigger.Supply{Problem: problem}
	}
	if a.secrets == nil || a.secrets.key != key {
		a.leaveSecrets()
		a.secrets, a.releaseSecrets = a.client.secrets.Acquire(key, func() *secrets { return newSecrets(a.client, key) })
	}
	return a.secrets.current()
}

// choose returns what to read for the call, or else a key without a name, and any reason for that.
func (a *Authentication) choose(found *owner) (key secretsKey, problem string) {
	exact, similar, isAmbiguous := a.match(found)
	chosen := cmp.Or(exact, similar)
	switch {
	case chosen == nil:
		return key, ""
	case chosen.authentication.Kind == kedaapi.ClusterAuthentication:
		return key, "inferscale reads no ClusterTriggerAuthentication: if the trigger's credentials are in one, " +
			"move them to a TriggerAuthentication and a Secret in the workload's namespace"
	case !isName(chosen.authentication.Name):
		return key, "authenticationRef has no valid name: use lowercase letters, digits, '-' and '.'"
	case !a.readSecrets:
		return key, fmt.Sprintf("TriggerAuthentication %s is not read: if it holds the trigger's credentials, "+
			"install the chart with rbac.readSecrets=true", chosen.authentication.Name)
	case exact == nil:
		return key, fmt.Sprintf("TriggerAuthentication %s is not read, since the keys of this call "+
			"differ from the trigger's in the object", chosen.authentication.Name)
	case isAmbiguous:
		return key, "two triggers have the same keys and different authenticationRefs: remove one of them"
	}
	if a.vacancies == nil {
		a.vacancies = new(a.client.schema.Vacancies(a.ref.Metadata))
	}
	key = secretsKey{namespace: a.ref.Namespace, name: exact.authentication.Name, vacancies: *a.vacancies}
	key.verified = !a.hasVariables && !exact.hasVariables
	return key, ""
}

// match looks among the triggers that have an authenticationRef. The exact one has the call's keys, FromEnv
// keys aside. The similar one has its public keys, which is good enough only to word an error.
func (a *Authentication) match(found *owner) (exact, similar *ownerTrigger, isAmbiguous bool) {
	if found == nil {
		return nil, nil, false
	}
	for i := range found.triggers {
		t := &found.triggers[i]
		if t.authentication == nil || t.fingerprint != a.fingerprint {
			continue
		}
		similar = t
		if similar.literals == a.literals {
			isAmbiguous = isAmbiguous || exact != nil && *exact.authentication != *similar.authentication
			exact = similar
		}
	}
	return exact, similar, isAmbiguous
}

func (a *Authentication) leaveSecrets() {
	if a.secrets != nil {
		a.releaseSecrets()
		a.secrets = nil
	}
}
