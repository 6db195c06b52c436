package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/trigger"
)

const notFound = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404}`

// vault adds to a faultyServer the trigger of "worker", a TriggerAuthentication "login" and a Secret "redis".
type vault struct {
	*faultyServer
	client *Client
	// replies holds bodies by the last part of their path. One that is "" does not exist.
	replies map[string]string
	trouble fault
}

func redisKeys(more ...string) map[string]string {
	keys := map[string]string{"queueSource": "redis", "redisURL": "redis:6379", "redisQueue": "jobs", "queueTarget": "1"}
	for i := 0; i < len(more); i += 2 {
		keys[more[i]] = more[i+1]
	}
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	return keys
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func triggerJSON(keys map[string]string, ref string) string {
	return fmt.Sprintf(`{"type":"external-push","metadata":%s,"authenticationRef":%s}`, asJSON(keys), ref)
}

func ownerWith(triggers ...string) string {
	return fmt.Sprintf(`{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject","metadata":{"name":"worker",
		"resourceVersion":"2"},"spec":{"scaleTargetRef":{"name":"worker"},"triggers":[%s]}}`, strings.Join(triggers, ","))
}

const login = `{"name":"login"}`

func withVault(t *testing.T, owner string, test func(*testing.T, *vault)) {
	t.Helper()
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		v := &vault{faultyServer: s, client: c, replies: map[string]string{
			"scaledobjects": `{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObjectList","items":[` + owner + `]}`,
			"login":         `{"spec":{"secretTargetRef":[{"parameter":"password","name":"redis","key":"password"}]}}`,
		}}
		v.rotate("first")
		s.fault = v.answer
		test(t, v)
	})
}

func (v *vault) answer(r *http.Request) (code int, body string) {
	var trouble fault
	var known bool
	v.change(func() {
		trouble = v.trouble
		body, known = v.replies[path.Base(r.URL.Path)]
	})
	if trouble != nil {
		if code, body := trouble(r); code != 0 {
			return code, body
		}
	}
	switch {
	case !known || r.URL.Query().Has("watch"):
		return 0, ""
	case body == "":
		return http.StatusNotFound, notFound
	}
	return http.StatusOK, body
}

func (v *vault) set(name, body string) { v.change(func() { v.replies[name] = body }) }

func (v *vault) rotate(password string) {
	v.set("redis", `{"data":{"password":`+asJSON([]byte(password))+`}}`)
}

func (v *vault) call(keys map[string]string) *Authentication {
	return v.client.Authenticate(Ref{Namespace: "ml", Name: "worker", Metadata: keys}, true)
}

// sampleFor asks once a second, as a trigger's loop does.
func sampleFor(t *testing.T, a *Authentication, duration time.Duration, fails bool) trigger.Supply {
	for range duration / time.Second {
		a.Supply(t.Context())
		if fails {
			a.Doubt()
		}
		time.Sleep(time.Second)
	}
	synctest.Wait()
	return a.Supply(t.Context())
}

func expectSupply(t *testing.T, got trigger.Supply, password, problem string) {
	t.Helper()
	hasProblem := strings.Contains(got.Problem, problem) && (problem == "") == (got.Problem == "")
	if string(got.Values["redisPasswordFromEnv"]) != password || !hasProblem || strings.Contains(got.Problem, "BODY") {
		t.Fatalf("got %q with %+v, want %q and the problem %q",
			string(got.Values["redisPasswordFromEnv"]), got, password, problem)
	}
}

func TestOnlyTheObjectsOwnKeysGetTheSecret(t *testing.T) {
	fromEnv := redisKeys("redisURL", "", "redisURLFromEnv", "broker:6379")
	own := triggerJSON(redisKeys(), login)
	for name, c := range map[string]struct {
		owner   string
		call    map[string]string
		problem string
	}{
		"another address":      {ownerWith(own), redisKeys("redisURL", "other:6379"), "differ from the trigger's"},
		"an added variable":    {ownerWith(own), redisKeys("redisCAFromEnv", "pem"), "redisCAFromEnv"},
		"an added public key":  {ownerWith(own), redisKeys("redisCluster", "true"), ""},
		"a variable's address": {ownerWith(triggerJSON(fromEnv, login)), fromEnv, "a parameter named redisURL"},
		"a dropped variable": {
			ownerWith(triggerJSON(redisKeys("redisCAFromEnv", "CA"), login)), redisKeys(), "has a FromEnv key",
		},
		"a sibling's address": {
			ownerWith(own, triggerJSON(redisKeys("redisURL", "other:6379"), "null")),
			redisKeys("redisURL", "other:6379"), "differ from the trigger's",
		},
		"twins": {ownerWith(own, triggerJSON(redisKeys(), `{"name":"other"}`)), redisKeys(), "two triggers"},
		"a cluster's": {
			ownerWith(triggerJSON(redisKeys(), `{"name":"login","kind":"ClusterTriggerAuthentication"}`)),
			redisKeys(), "move it to a TriggerAuthentication",
		},
		"a path for a name": {ownerWith(triggerJSON(redisKeys(), `{"name":"../login"}`)), redisKeys(), "no valid name"},
		"no object":         {"", redisKeys(), ""},
	} {
		t.Run(name, func(t *testing.T) {
			withVault(t, c.owner, func(t *testing.T, v *vault) {
				expectSupply(t, sampleFor(t, v.call(c.call), time.Minute, true), "", c.problem)
				if reads := v.count("redis"); reads > 0 {
					t.Errorf("the Secret was read %d times", reads)
				}
			})
		})
	}
}

func TestAnEditTakesTheSecretFromTheOldKeys(t *testing.T) {
	withVault(t, ownerWith(triggerJSON(redisKeys(), login)), func(t *testing.T, v *vault) {
		old, moved := v.call(redisKeys()), redisKeys("redisURL", "other:6379")
		expectSupply(t, old.Supply(t.Context()), "first", "")
		v.send("scaledobjects", "MODIFIED", ownerWith(triggerJSON(moved, login)))
		synctest.Wait()
		expectSupply(t, old.Supply(t.Context()), "", "differ")
		expectSupply(t, v.call(moved).Supply(t.Context()), "first", "")
	})
}

func TestWithoutTheOptionNoSecretIsReadAndTheOptionIsNamed(t *testing.T) {
	withVault(t, ownerWith(triggerJSON(redisKeys(), login)), func(t *testing.T, v *vault) {
		a := v.client.Authenticate(Ref{Namespace: "ml", Name: "worker", Metadata: redisKeys()}, false)
		expectSupply(t, sampleFor(t, a, time.Minute, true), "", "rbac.readSecrets=true")
		if reads := v.count("redis"); reads > 0 {
			t.Errorf("%d reads", reads)
		}
	})
}

func TestATriggerIsRefusedWhileItLacksAValueOrAPlace(t *testing.T) {
	const (
		database  = `{"spec":{"secretTargetRef":[{"parameter":"databaseIndex","name":"redis","key":"password"}]}}`
		elsewhere = `{"spec":{"configMapTargetRef":[{"parameter":"databaseIndex"}]}}`
		inCluster = `{"name":"login","kind":"ClusterTriggerAuthentication"}`
	)
	for name, c := range map[string]struct {
		ref         string
		readSecrets bool
		replies     map[string]string
		trouble     fault
		// refusal is "" for a trigger that may be read.
		refusal string
	}{
		"a place that is used":     {login, true, map[string]string{"login": database}, nil, ""},
		"no Secret":                {login, true, map[string]string{"redis": ""}, nil, "no Secret redis"},
		"no key":                   {login, true, map[string]string{"redis": "{}"}, nil, "Secret redis lacks"},
		"no TriggerAuthentication": {login, true, map[string]string{"login": ""}, nil, "no TriggerAuthentication login"},
		"a denied Secret":          {login, true, nil, on("redis", http.StatusForbidden, ""), "get Secret redis"},
		"a failing server":         {login, true, nil, on("redis", http.StatusInternalServerError, ""), "get Secret redis"},
		"a place in a ConfigMap":   {login, true, map[string]string{"login": elsewhere}, nil, `"databaseIndex" comes from`},
		"a cluster's place":        {inCluster, true, map[string]string{"login": database}, nil, `"databaseIndex" is not read`},
		"a place, by default":      {login, false, map[string]string{"login": database}, nil, "rbac.readSecrets=true"},
		"a password, by default":   {login, false, nil, nil, ""},
		"no right, by default":     {login, false, nil, on("login", http.StatusForbidden, ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			withVault(t, ownerWith(triggerJSON(redisKeys(), c.ref)), func(t *testing.T, v *vault) {
				v.change(func() {
					maps.Copy(v.replies, c.replies)
					v.trouble = c.trouble
				})
				a := v.client.Authenticate(Ref{Namespace: "ml", Name: "worker", Metadata: redisKeys()}, c.readSecrets)
				for _, got := range []trigger.Supply{a.Supply(t.Context()), sampleFor(t, a, time.Minute, true)} {
					if got.Pending || got.Refuses != (c.refusal != "") || !strings.Contains(got.Problem, c.refusal) {
						t.Errorf("got %+v", got)
					}
				}
			})
		})
	}
}

func TestAPlaceThatKEDADroppedRefusesTheTrigger(t *testing.T) {
	called := map[string]string{"queueSource": "rabbitmq", "rabbitmqURL": "mq:5672", "rabbitmqQueue": "jobs", "queueTarget": "1"}
	written := maps.Clone(called)
	written["rabbitmqManagementURLFromEnv"] = "MANAGEMENT"
	withVault(t, ownerWith(triggerJSON(written, "null")), func(t *testing.T, v *vault) {
		if got := v.call(called).Supply(t.Context()); !got.Refuses || !strings.Contains(got.Problem, "rabbitmqManagementURLFromEnv") {
			t.Errorf("without the variable: %+v", got)
		}
		if got := v.call(written).Supply(t.Context()); got.Refuses {
			t.Errorf("with it: %+v", got)
		}
	})
}

func TestHostsArePairedWithTheirPorts(t *testing.T) {
	keys := redisKeys("redisURL", "")
	withVault(t, ownerWith(triggerJSON(keys, login)), func(t *testing.T, v *vault) {
		v.set("login", `{"spec":{"secretTargetRef":[
			{"parameter":"hosts","name":"redis","key":"hosts"},{"parameter":"ports","name":"redis","key":"ports"}]}}`)
		v.set("redis", asJSON(map[string]map[string][]byte{"data": {"hosts": []byte("a, b"), "ports": []byte("1,2\n")}}))
		if got := string(v.call(keys).Supply(t.Context()).Values["redisURL"]); got != "a:1,b:2" {
			t.Errorf("got %q", got)
		}
	})
}

func TestRotationIsFollowedAndSoonerOnFailure(t *testing.T) {
	withVault(t, ownerWith(triggerJSON(redisKeys(), login)), func(t *testing.T, v *vault) {
		a := v.call(redisKeys())
		expectSupply(t, a.Supply(t.Context()), "first", "")
		v.rotate("second")
		expectSupply(t, sampleFor(t, a, 4*time.Second, true), "second", "")
		v.rotate("third")
		expectSupply(t, sampleFor(t, a, 25*time.Second, false), "second", "")
		expectSupply(t, sampleFor(t, a, 22*time.Second, false), "third", "")

		v.set("redis", `{"data":{"other":"YQ=="}}`)
		expectSupply(t, sampleFor(t, a, time.Minute, false), "", "which Secret redis lacks")
		v.rotate(strings.Repeat("x", trigger.MaxMetadataBytes+1))
		expectSupply(t, sampleFor(t, a, time.Minute, false), "", "over the limit")
		v.set("redis", "")
		expectSupply(t, sampleFor(t, a, time.Minute, false), "", "there is no Secret redis")
		v.set("login", `{"spec":{"hashiCorpVault":{"secrets":[{"parameter":"password"}]}}}`)
		expectSupply(t, sampleFor(t, a, time.Minute, false), "", "comes from hashiCorpVault")
		v.set("login", "")
		expectSupply(t, sampleFor(t, a, time.Minute, false), "", "there is no TriggerAuthentication login")
	})
}

func TestFaultsOfTheAPIServerTakeNoCredentialAway(t *testing.T) {
	for name, trouble := range map[string]fault{
		"hung":      hang,
		"gone":      func(*http.Request) (int, string) { return connectionLost, "" },
		"failing":   on("redis", http.StatusInternalServerError, "BODY"),
		"denying":   on("redis", http.StatusForbidden, "BODY"),
		"malformed": on("redis", http.StatusOK, `{"data":"BODY"}`),
		"no CRD":    on("login", http.StatusNotFound, "BODY"),
	} {
		t.Run(name, func(t *testing.T) {
			withVault(t, ownerWith(triggerJSON(redisKeys(), login)), func(t *testing.T, v *vault) {
				a := v.call(redisKeys())
				expectSupply(t, a.Supply(t.Context()), "first", "")
				v.change(func() { v.trouble = trouble })
				v.rotate("second")
				for range 600 {
					supply := sampleFor(t, a, time.Second, true)
					expectSupply(t, supply, "first", strings.ReplaceAll(supply.Problem, "BODY", "?"))
				}
				v.change(func() { v.trouble = nil })
				expectSupply(t, sampleFor(t, a, time.Minute, true), "second", "")
			})
		})
	}
}

func TestReadsOfSecretsStayWithinTheirBudget(t *testing.T) {
	const count = 400
	var triggers []string
	for i := range count {
		triggers = append(triggers, triggerJSON(redisKeys("redisQueue", fmt.Sprint(i)), fmt.Sprintf(`{"name":"a%d"}`, i)))
	}
	withVault(t, ownerWith(triggers...), func(t *testing.T, v *vault) {
		var all []*Authentication
		for i := range count {
			v.set(fmt.Sprint("a", i), v.replies["login"])
			all = append(all, v.call(redisKeys("redisQueue", fmt.Sprint(i))))
			expectSupply(t, all[i].Supply(t.Context()), "first", "")
		}
		failFor := func(seconds int) (reads int) {
			before := v.count("redis")
			for range seconds {
				for _, a := range all {
					a.Supply(t.Context())
					a.Doubt()
				}
				time.Sleep(time.Second)
			}
			return v.count("redis") - before
		}
		failFor(60)
		if reads := failFor(120); reads < count || reads > 120*2*secretsReadsPerSecond {
			t.Errorf("%d reads in 2 minutes, want each once and at most %d a second", reads, 2*secretsReadsPerSecond)
		}
	})
}
