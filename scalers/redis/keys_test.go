package redis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods"
)

var schema = source.SchemaOf(Kind(), pods.Kind())

func parseRedisKeys(keys map[string]string) (*trigger.Config, error) {
	all := map[string]string{"queueSource": "redis", "queueTarget": "1", "redisURL": "redis:6379", "redisQueue": "gpu"}
	maps.Copy(all, keys)
	return schema.Parse(all)
}

func TestRedisConnections(t *testing.T) {
	type keys = map[string]string
	for _, test := range []struct {
		url  string
		keys keys
		want string
	}{
		{" Redis.Team:7000 ", nil, "[redis.team:7000] false : 0"},
		{"redis://[::1]", nil, "[[::1]:6379] false : 0"},
		{"REDISS://me:p%2Fa@ss@host/3?ssl_cert_reqs=required", nil, "[host:6379] true me:p/a@ss 3"},
		{"redis://host/?db=2&password=word", nil, "[host:6379] false :word 2"},
		{"valkey://host/1", nil, "[host:6379] false : 1"},
		{"valkeys://host:6380", nil, "[host:6380] true : 0"},
		{"redis://a:b@host/1", keys{"redisUsername": "c", "redisPasswordFromEnv": " d\n", "redisDatabase": "0"},
			"[host:6379] false c: d 0"},
		{"a:7000, b:7001", keys{"redisCluster": "true"}, "[a:7000 b:7001] false : 0"},
		{"sentinel://:word@a/1;sentinel://:word@b:5000/1", keys{"redisSentinelMaster": "main"},
			"[a:26379 b:5000] false :word 1"},
	} {
		given := keys{"redisURL": test.url}
		maps.Copy(given, test.keys)
		config, err := parseRedisKeys(given)
		if err != nil {
			t.Errorf("%s: %v", test.url, err)
			continue
		}
		r := settingsOf(config)
		got := fmt.Sprintf("%v %v %s:%s %d", r.Addresses, r.TLS.On, string(r.Username), string(r.Password), r.Database)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.url, got, test.want)
		}
	}
}

func TestRedisMistakes(t *testing.T) {
	type keys = map[string]string
	for _, test := range []struct {
		keys keys
		want string
	}{
		{keys{"redisURL": ""}, "KEDA drops that key"},
		{keys{"redisURL": "s3cret"}, "redisURL: has no valid host and port"},
		{keys{"redisURL": "redis://:s3cret"}, "redisURL: has no valid host and port"},
		{keys{"redisURL": "unix:///s3cret"}, "redisURL: has an unknown scheme"},
		{keys{"redisURL": "redis://:s3cret/x@host"}, "percent-encode"},
		{keys{"redisURL": "redis://:s3cret%@host"}, "percent-encode"},
		{keys{"redisURL": "redis://host/s3cret"}, "database number"},
		{keys{"redisURL": "redis://host?master_name=s3cret"}, "set redisSentinelMaster"},
		{keys{"redisURL": "redis://host?virtual_host=3"}, "the database's number"},
		{keys{"redisURL": "redis://host?keyPrefix=s3cret"}, "set redisKeyPrefix"},
		{keys{"sentinelMaster": "s3cret"}, "did you mean redisSentinelMaster"},
		{keys{"redisURL": "a:1,b:2"}, "set redisSentinelMaster or redisCluster"},
		{keys{"redisURL": "sentinel://a"}, "redisSentinelMaster: missing"},
		{keys{"redisURLFromEnv": "redis://b"}, "keep one of the two"},
		{keys{"redisCluster": "true", "redisDatabase": "1"}, "only database 0"},
		{keys{"redisCluster": "true", "redisSentinelMaster": "main"}, "not both"},
		{keys{"redisSentinelPasswordFromEnv": "s3cret"}, "no effect without Sentinel"},
		{keys{"redisURL": "rediss://a", "redisCA": "/etc/s3cret.pem"}, "redisCA: "},
		{keys{"redisServerName": "redis.test"}, "start redisURL with rediss://"},
		{keys{"redisURL": "rediss://a", "redisClientCert": testkit.NewAuthority().CertPEM}, "redisClientKey: missing"},
		{keys{"redisLayout": "stream"}, "redisGroup: missing"},
		{keys{"redisGroup": "workers"}, "set redisLayout to stream"},
		{keys{"redisLayout": "rq", "redisProcessingList": "busy"}, "set redisLayout to list"},
		{keys{"redisProcessingList": "gpu"}, "count twice"},
		{keys{"redisLayout": "celery", "redisPrioritySteps": "0,high"}, "such as 0,3,6,9"},
		{keys{"redisLayout": "celery", "redisPrioritySeparator": `\q`}, "broken escape"},
		{keys{"protectBusyPods": "true"}, "cannot tell which pod"},
	} {
		_, err := parseRedisKeys(test.keys)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%v: got %v, want %q", test.keys, err, test.want)
		}
	}
}

func TestRedisKeysFromEnvNeedNoValueInAManifest(t *testing.T) {
	_, err := schema.Parse(map[string]string{
		"queueSource": "redis", "queueTarget": "1", "redisQueue": "gpu", "redisURLFromEnv": "URL",
		"redisCAFromEnv":         "CA",
		"redisClientCertFromEnv": "CERT", "redisClientKeyFromEnv": "KEY", "redisServerName": "redis.test",
		"redisSentinelMaster": "main", "redisSentinelPasswordFromEnv": "PASSWORD",
	}, trigger.InManifest())
	if err != nil {
		t.Error(err)
	}
}

func TestRedisCeleryDefaultsAreKombus(t *testing.T) {
	config, err := parseRedisKeys(map[string]string{"redisLayout": "Celery", "redisURL": "redis://me:s3cret@host"})
	if err != nil {
		t.Fatal(err)
	}
	if r := settingsOf(config); !slices.Equal(r.PrioritySteps, []int{0, 3, 6, 9}) || r.PrioritySeparator != "\x06\x16" {
		t.Errorf("got steps %v and separator %q", r.PrioritySteps, r.PrioritySeparator)
	}
	if shown := fmt.Sprintf("%+v %#v", config, config); strings.Contains(shown, "s3cret") {
		t.Errorf("the password shows in %s", shown)
	}
}

func FuzzRedisURL(f *testing.F) {
	f.Add("rediss://", "host:1,other/2?db=3")
	f.Add("sentinel://", "a;sentinel://b")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "zq-s3cret"
		parsed, err := parseURL(before + ":" + secret + "@" + after)
		if strings.Contains(strings.ToLower(before+after), secret) {
			return
		}
		if shown := fmt.Sprint(parsed.addresses, err); strings.Contains(shown, secret) {
			t.Errorf("the password shows in %s", shown)
		}
		if err == nil && (len(parsed.addresses) == 0 || parsed.database < 0) {
			t.Errorf("accepted %v, database %d", parsed.addresses, parsed.database)
		}
	})
}
