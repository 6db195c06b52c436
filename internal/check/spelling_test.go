package check_test

import "testing"

func TestMisspellingsHideNothing(t *testing.T) {
	const beside = "  triggers:\n    - {type: redis, metadata: {address: 'redis:6379', listName: jobs, redisQueue: jobs}}\n"
	for _, c := range []ruleCase{
		{"type", edit(sound, "external-push", "external_push"), "error bad-field", "Set type: external-push"},
		{"type left from a migration", edit(sound, "external-push", "redis"), "error bad-field", `its type is "redis"`},
		{"metadata", edit(sound, "      metadata:", "      metdata:"), "error bad-field", "no map of metadata"},
		{"triggers", edit(sound, "triggers:", "trigger:"), "error bad-field", "Write triggers."},
		{"kind", edit(sound, "ScaledObject", "Scaledobject"), "error bad-field", "Write kind: ScaledObject."},
		{"an HPA's field", edit(sound, "maxReplicaCount", "maxReplicas"), "error bad-field", "Write maxReplicaCount."},
		{"a real HPA", hpa("name: other") + "  maxReplicas: 3\n", "", ""},
		{"a later field", edit(sound, "  cooldownPeriod", "  later: 1\n  cooldownPeriod"), "", ""},
		{"another scaler", edit(sound, "  triggers:\n", beside), "", "1 inferscale trigger"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, checkText(c.manifest), c.findings, c.mention) })
	}
}
