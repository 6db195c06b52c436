package check_test

import (
	"strings"
	"testing"
)

func TestTriggerAuthentication(t *testing.T) {
	const (
		ref      = "      authenticationRef: {name: a}\n"
		url      = "        redisURL: redis://redis.team:6379\n"
		secret   = "---\nkind: Secret\nmetadata: {name: redis}\nstringData: {value: a}\n"
		unseen   = "note secret-unseen"
		unused   = "warning unused-parameter"
		refused  = "error unused-parameter"
		isRemark = "note unused-parameter"
	)
	with := func(manifest, parameters string) string {
		text := manifest + ref + "---\nkind: TriggerAuthentication\nmetadata: {name: a}\nspec:\n  secretTargetRef:\n"
		for parameter := range strings.FieldsSeq(parameters) {
			text += "    - {parameter: " + parameter + ", name: redis, key: value}\n"
		}
		return text
	}
	noURL := edit(sound, url, "")
	inCluster := func(manifest string) string {
		return edit(manifest, "kind: Trigger", "kind: ClusterTrigger", ref,
			"      authenticationRef: {name: a, kind: ClusterTriggerAuthentication}\n")
	}
	runCases(t, []ruleCase{
		{"a password", with(sound, "password") + secret, "", ""},
		{"an address", with(noURL, "redisURL"), unseen, "rbac.readSecrets=true"},
		{"TLS turned on by a parameter", with(sound, "tls ca"), unseen, ""},
		{"a ScaledJob", with(edit(scaledJob, url, ""), "host port"), unseen, ""},
		{"only KEDA's connection", with(sound, "caCert tlsClientCert tlsClientKey"), "", ""},
		{"KEDA's name beside its connection", with(sound, "caCert password"), isRemark, "Rename it redisPassword"},
		{"our name beside its connection", with(sound, "caCert redisPassword"), unseen, ""},
		{"no address anywhere", with(noURL, "password"), unseen + ", error bad-key", "redisURL"},
		{"a misspelt parameter", with(sound, "redisPasword"), unused, "Rename it redisPassword"},
		{"an authority without TLS", with(sound, "ca"), unseen + ", " + refused, "rediss://"},
		{"a key that the Secret lacks", with(sound, "password") + edit(secret, "value", "other"), refused, "Secret redis"},
		{"a variable beside it", with(edit(sound, url, "        redisURLFromEnv: BROKER\n"), "password"), unused, "named redisURL"},
		{"another provider", edit(with(sound, "password"), "secretTargetRef:", "hashiCorpVault:\n   secrets:"), unused, "hashiCorpVault"},
		{"a database", with(sound, "databaseIndex") + secret, "", ""},
		{"a master and its password", with(sound, "sentinelMaster sentinelPassword") + secret, "", ""},
		{"a database in a ConfigMap", edit(with(sound, "databaseIndex"), "secretTargetRef", "configMapTargetRef"), refused, "databaseIndex"},
		{"a cluster's database", inCluster(with(sound, "databaseIndex")), refused, "says where to read"},
		{"a second address", with(sound, "address"), refused, "Keep one of the two"},
		{"a port alone", with(sound, "port"), refused, "Set it in the trigger's redisURL"},
		{"a pod identity", with(sound, "") + "  podIdentity: {provider: aws}\n", isRemark, "podIdentity"},
		{"a cluster's password", inCluster(with(sound, "password")), unused, "a ClusterTriggerAuthentication"},
		{"a cluster's connection", inCluster(with(sound, "caCert")), "", ""},
		{"elsewhere, and needed", noURL + ref, unseen, "not in the input"},
		{"elsewhere, and perhaps not needed", sound + ref, "", ""},
		{"elsewhere, and of no help", edit(noURL, "        redisQueue: jobs\n", "") + ref, "error bad-key, error bad-key", ""},
	})
}
