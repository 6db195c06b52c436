package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
	// variables names the call's FromEnv keys, whose values no object shows.
	variables []string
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

// Authenticate does not wait for the API server. The Ref must hold all of the call's metadata.
// Without readSecrets a supply has no values, and only says which parameters it goes without.
func (c *Client) Authenticate(ref Ref, readSecrets bool) *Authentication {
	a := &Authentication{
		client: c, ref: ref, readSecrets: readSecrets, fingerprint: c.publicKeys.fingerprint(ref.Metadata),
	}
	a.literals, a.variables = digestLiterals(ref.Metadata)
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
	if !a.asked {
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
	case a.last.Pending, a.readSecrets && len(a.last.Values) == 0 && !a.last.Refuses:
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
	key, instead := a.choose(found)
	if key.name == "" {
		a.leaveSecrets()
		return instead
	}
	if a.secrets == nil || a.secrets.key != key {
		a.leaveSecrets()
		a.secrets, a.releaseSecrets = a.client.secrets.Acquire(key, func() *secrets { return newSecrets(a.client, key) })
	}
	return a.secrets.current()
}

// choose returns what to read for the call, or else a key without a name, and the supply to go by.
func (a *Authentication) choose(found *owner) (key secretsKey, instead trigger.Supply) {
	exact, similar, isAmbiguous := a.match(found)
	switch dropped := a.droppedPlace(found); {
	case dropped != "":
		problem := "KEDA dropped " + dropped + ", since the workload's variable is unset or empty: set it, or remove the key"
		return key, trigger.Supply{Problem: problem, Refuses: true}
	case similar == nil:
		return key, instead
	case exact == nil:
		instead.Problem = fmt.Sprintf("TriggerAuthentication %.253s is not read, since the keys of this call "+
			"differ from the trigger's in the object", similar.authentication.Name)
		return key, instead
	case !isName(exact.authentication.Name):
		instead.Problem = "authenticationRef has no valid name: use lowercase letters, digits, '-' and '.'"
		return key, instead
	case isAmbiguous:
		const problem = "two triggers have the same keys and different authenticationRefs: remove one of them"
		return key, trigger.Supply{Problem: problem, Refuses: true}
	}
	if a.vacancies == nil {
		a.vacancies = new(a.client.schema.Vacancies(a.ref.Metadata))
	}
	key = secretsKey{
		namespace: a.ref.Namespace, kind: "TriggerAuthentication", name: exact.authentication.Name, vacancies: *a.vacancies,
	}
	switch {
	case exact.authentication.Kind == kedaapi.ClusterAuthentication:
		key.kind = kedaapi.ClusterAuthentication
		key.withheld = "move it to a TriggerAuthentication and a Secret in the workload's namespace"
	case !a.readSecrets:
		key.withheld = "install the chart with rbac.readSecrets=true"
	case len(a.variables) > 0 || len(exact.variables) > 0:
		key.withheld = "the trigger has a FromEnv key, whose value inferscale cannot verify, so make that a parameter too"
	}
	return key, instead
}

// droppedPlace returns a FromEnv key that says where to read, and that the object has and the call lacks.
func (a *Authentication) droppedPlace(found *owner) string {
	if own := found.triggerWith(a.literals); own != nil {
		for _, name := range own.variables {
			if !slices.Contains(a.variables, name) && a.client.schema.Locates(name) {
				return name
			}
		}
	}
	return ""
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
