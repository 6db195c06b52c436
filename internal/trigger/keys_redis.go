package trigger

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
)

// Redis configures the redis source.
type Redis struct {
	// Addresses are those of the server, the sentinels or some of the cluster's nodes.
	Addresses []Address
	TLS       bool
	// CA is PEM text, or empty for the system's authorities.
	CA                 string
	Username, Password Secret
	Database           int
	// SentinelMaster is empty without Sentinel.
	SentinelMaster   string
	SentinelPassword Secret
	Cluster          bool

	Layout         RedisLayout
	Queues         []string
	Group          string
	ProcessingList string
	KeyPrefix      string

	// PrioritySteps, PrioritySeparator and WorkerPrefix are Celery's.
	PrioritySteps     []int
	PrioritySeparator string
	WorkerPrefix      string

	url redisURL
}

// RedisLayout says how a queue is kept in Redis.
type RedisLayout string

// The values of redisLayout.
const (
	LayoutList   RedisLayout = "list"
	LayoutStream RedisLayout = "stream"
	LayoutCelery RedisLayout = "celery"
	LayoutBullMQ RedisLayout = "bullmq"
	LayoutRQ     RedisLayout = "rq"
)

const maxPrioritySteps = 16

func (r *Redis) keys() []key { return append(r.connectionKeys(), r.layoutKeys()...) }

func (r *Redis) connectionKeys() []key {
	return []key{
		{
			name: "redisURL", secret: true, presetDoc: "required", set: into(&r.url, parseRedisURL),
			doc: "`redis://user:password@host:port/database`, `rediss://` for TLS, or `host:port`. " +
				"For Sentinel and Cluster, several hosts separated by commas.",
		},
		{
			name: "redisURLFromEnv", secret: true, set: into(&r.url, parseRedisURL),
			doc: "The workload's variable that holds the URL, in place of `redisURL`.",
		},
		{name: "redisUsername", set: into(&r.Username, parseText), doc: "The ACL user. It overrides the URL's."},
		{
			name: "redisUsernameFromEnv", secret: true, set: into(&r.Username, parseText),
			doc: "The workload's variable that holds the ACL user.",
		},
		{
			name: "redisPasswordFromEnv", secret: true, verbatim: true, set: into(&r.Password, parseText),
			doc: "The workload's variable that holds the password. It overrides the URL's.",
		},
		{
			name: "redisDatabase", presetDoc: "the URL's, or `0`", set: into(&r.Database, parseRedisDatabase),
			doc: "The database number.",
		},
		{
			name: "redisCA", secret: true, presetDoc: "the system's", set: into(&r.CA, parseCA),
			doc: "PEM text of the authorities to trust with `rediss://`.",
		},
		{
			name: "redisCAFromEnv", secret: true, set: into(&r.CA, parseCA),
			doc: "The workload's variable that holds that PEM text.",
		},
		{
			name: "redisSentinelMaster", set: into(&r.SentinelMaster, parseText),
			doc: "The master's name. With it, the URL's hosts are sentinels.",
		},
		{
			name: "redisSentinelPasswordFromEnv", secret: true, verbatim: true, set: into(&r.SentinelPassword, parseText),
			doc: "The workload's variable that holds the sentinels' own password.",
		},
		{name: "redisCluster", preset: "false", set: into(&r.Cluster, parseBool), doc: "The URL's hosts are nodes of a Redis Cluster."},
	}
}

func (r *Redis) layoutKeys() []key {
	layouts := []RedisLayout{LayoutList, LayoutStream, LayoutCelery, LayoutBullMQ, LayoutRQ}
	return []key{
		{name: "redisLayout", preset: "list", set: into(&r.Layout, oneOf(layouts...)), doc: alternatives(layouts, "`") + "."},
		{name: "redisQueue", presetDoc: "required", set: into(&r.Queues, parseNames), doc: "Queue names, separated by commas."},
		{name: "redisGroup", set: into(&r.Group, parseText), doc: "The consumer group. `stream` requires it."},
		{
			name: "redisProcessingList", set: into(&r.ProcessingList, parseText),
			doc: "For `list`: the list that workers move running items to.",
		},
		{
			name: "redisKeyPrefix", presetDoc: "`bull` for `bullmq`, `rq` for `rq`", set: into(&r.KeyPrefix, parseText),
			doc: "BullMQ's `prefix`, Celery's `global_keyprefix`, or text put before each list or stream name.",
		},
		{
			name: "redisPrioritySteps", preset: "0,3,6,9", set: into(&r.PrioritySteps, parsePrioritySteps),
			doc: "For `celery`: the `priority_steps` transport option.",
		},
		{
			name: "redisPrioritySeparator", preset: `\x06\x16`, set: into(&r.PrioritySeparator, parseEscaped),
			doc: "For `celery`: the `sep` transport option. Backslash escapes are read.",
		},
		{
			name: "redisWorkerPrefix", presetDoc: "the workload's pods", set: into(&r.WorkerPrefix, parseText),
			doc: "For `celery`: the start of this workload's worker names or host names, whose heartbeats count.",
		},
	}
}

func (r *Redis) validate(p *parser) {
	for _, name := range []string{"redisURL", "redisUsername", "redisCA"} {
		if p.given(name) {
			p.forbid("repeats "+name+": keep one of the two", name+fromEnvSuffix)
		}
	}
	if !p.given("redisURLFromEnv") && !p.failed("redisURLFromEnv") {
		p.require("redisURL", "set it to redis://host:6379, or set redisURLFromEnv "+
			"(KEDA drops that key if the workload's variable is unset or empty)")
	}
	r.mergeURL(p)
	r.validateTopology(p)
	r.validateLayout(p)
}

// mergeURL fills in what the URL says and no other key overrides.
func (r *Redis) mergeURL(p *parser) {
	r.TLS = r.url.tls
	r.Username, r.Password = cmp.Or(r.Username, r.url.username), cmp.Or(r.Password, r.url.password)
	if !p.given("redisDatabase") {
		r.Database = r.url.database
	}
	port := uint16(6379)
	if r.SentinelMaster != "" {
		port = 26379
	}
	for _, address := range r.url.addresses {
		r.Addresses = append(r.Addresses, Address{address.Host, cmp.Or(address.Port, port)})
	}
	if r.url.sentinel {
		p.require("redisSentinelMaster", "a sentinel:// URL needs the master's name, such as mymaster")
	}
	if len(r.Addresses) > 0 && !r.TLS {
		p.forbid("has no effect without TLS: start the URL with rediss://, or remove this key", "redisCA", "redisCAFromEnv")
	}
	// Dropped, because fmt does not mask a Secret in an unexported field.
	r.url = redisURL{}
}

func (r *Redis) validateTopology(p *parser) {
	if p.failed("redisSentinelMaster", "redisCluster") {
		return
	}
	switch {
	case r.Cluster && r.SentinelMaster != "":
		p.fail("redisCluster", "a Redis has Sentinel or Cluster, not both: remove this key or redisSentinelMaster")
	case r.Cluster && r.Database != 0:
		p.fail("redisCluster", "a cluster has only database 0: remove the database number")
	case !r.Cluster && r.SentinelMaster == "" && len(r.Addresses) > 1:
		p.fail("redisURL", "names several hosts: keep one, or set redisSentinelMaster or redisCluster")
	}
	if r.SentinelMaster == "" {
		p.forbid("has no effect without Sentinel: set redisSentinelMaster, or use redisPasswordFromEnv", "redisSentinelPasswordFromEnv")
	}
}

func (r *Redis) validateLayout(p *parser) {
	p.require("redisQueue", "set it to the queue's name")
	if p.failed("redisLayout") {
		return
	}
	onlyFor := func(layout RedisLayout, names ...string) {
		if r.Layout != layout {
			p.forbid("has no effect on this layout: set redisLayout to "+string(layout)+", or remove this key", names...)
		}
	}
	onlyFor(LayoutList, "redisProcessingList")
	onlyFor(LayoutStream, "redisGroup")
	onlyFor(LayoutCelery, "redisPrioritySteps", "redisPrioritySeparator", "redisWorkerPrefix")
	if r.Layout == LayoutStream {
		p.require("redisGroup", "set it to the workers' consumer group")
	}
	if slices.Contains(r.Queues, r.ProcessingList) {
		p.fail("redisProcessingList", "is also in redisQueue, so its items would count twice: remove it there")
	}
}

func (r *Redis) sight() Sight {
	running := r.Layout != LayoutList || r.ProcessingList != ""
	return Sight{Running: running, Completions: running, Pods: r.Layout != LayoutList}
}

func parseRedisDatabase(text string) (int, error) {
	value, err := parseNumber(text)
	if err != nil || value != float64(int(value)) {
		return 0, errors.New("not a database number: write one such as 0 or 3")
	}
	return int(value), nil
}

// parsePrioritySteps also takes the list as Python writes it, in brackets.
func parsePrioritySteps(text string) ([]int, error) {
	if len(text) > 1 && text[0] == '[' && text[len(text)-1] == ']' {
		text = text[1 : len(text)-1]
	}
	items, err := splitList(text, maxPrioritySteps)
	if err != nil {
		return nil, err
	}
	steps := make([]int, len(items))
	for i, item := range items {
		if steps[i], err = strconv.Atoi(item); err != nil || steps[i] < 0 {
			return nil, errors.New("not a list of priorities: write whole numbers, such as 0,3,6,9")
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps), nil
}

func parseEscaped(text string) (string, error) {
	value, err := strconv.Unquote(`"` + text + `"`)
	if err != nil {
		return "", errors.New(`has a broken escape: write text such as : or \x06\x16`)
	}
	return value, nil
}
