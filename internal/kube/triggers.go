package kube

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
)

// ownerTrigger is what is kept of one of an owner's triggers. Metadata may hold secrets, so only its hashes stay.
type ownerTrigger struct {
	name, kind string
	// metric is the trigger's name in the external metrics API. It is kept only if the trigger has a name.
	metric string

	// The fields below, but for cached, are zero unless the trigger is external.

	fingerprint fingerprint
	literals    literals
	// variables names its FromEnv keys. KEDA replaces their values, or leaves them out.
	variables []string
	// authentication is nil without an authenticationRef.
	authentication *kedaapi.AuthenticationRef
	scalerAddress  string
	// foundInactive is KEDA's record of its last poll, which it keeps from 2.19 on.
	foundInactive bool
	cached        bool
	ours          bool
}

// literals is a digest of the keys that KEDA sends as they are written, and so is the same for a trigger in a
// manifest and in a call. Unlike a fingerprint, it covers secret keys and cannot be forged.
type literals [sha256.Size]byte

func trimTriggers(manifest *kedaapi.Object, public publicKeys) []ownerTrigger {
	kept := make([]ownerTrigger, len(manifest.Spec.Triggers))
	for i, given := range manifest.Spec.Triggers {
		t := &kept[i]
		t.name, t.kind, t.cached = given.Name, given.Type, given.UseCachedMetrics
		if given.Name != "" {
			t.metric = manifest.MetricAt(i)
		}
		if !given.IsExternal() {
			continue
		}
		t.fingerprint = public.fingerprint(given.Metadata)
		t.ours = given.IsOurs()
		t.literals, t.variables = digestLiterals(given.Metadata)
		t.authentication, t.scalerAddress = given.AuthenticationRef, given.Metadata["scalerAddress"]
		record, hasRecord := manifest.Status.TriggersActivity[kedaapi.OurMetric(i)]
		t.foundInactive = hasRecord && !record.IsActive
	}
	return kept
}

func digestLiterals(metadata map[string]string) (digest literals, variables []string) {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if strings.HasSuffix(name, trigger.FromEnv) {
			variables = append(variables, name)
		} else {
			fmt.Fprintf(hash, "%q=%q", name, metadata[name])
		}
	}
	return literals(hash.Sum(nil)), variables
}

// hasTrigger is false for a nil owner.
func (o *owner) hasTrigger(wanted fingerprint) bool {
	return o != nil && slices.ContainsFunc(o.triggers, func(t ownerTrigger) bool { return t.fingerprint == wanted })
}

// triggerWith returns the trigger that a call is for, or nil if the caller has made its keys up or the owner is nil.
func (o *owner) triggerWith(called literals) *ownerTrigger {
	if o == nil {
		return nil
	}
	at := slices.IndexFunc(o.triggers, func(t ownerTrigger) bool { return t.literals == called })
	if at < 0 {
		return nil
	}
	return &o.triggers[at]
}
