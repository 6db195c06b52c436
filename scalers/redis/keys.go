package redis

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
)

const name trigger.Source = "redis"

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: New, Declaration: trigger.Declaration{
		Name: name, Title: "Redis", Gives: trigger.GivesQueue,
		NewSettings: func() trigger.Settings { return new(settings) }, Placeholders: placeholders,
	}}
}

// placeholders choose a stream, which shows running and finished work.
func placeholders(metadata map[string]string) map[string]string {
	keys := map[string]string{"redisURL": source.Nowhere, "redisQueue": "simulated", "redisLayout": string(layoutStream)}
	layout, given := metadata["redisLayout"]
	if !given || strings.EqualFold(layout, string(layoutStream)) {
		keys["redisGroup"] = "simulated"
	}
	return keys
}

// settings holds the values of the source's keys.
type settings struct {
	// Addresses are those of the server, the sentinels or some of the cluster's nodes.
	Addresses []trigger.Address
	TLS       bool
	// CA is PEM text, or empty for the system's authorities.
	CA                 string
	Username, Password trigger.Secret
	Database           int
	// SentinelMaster is empty without Sentinel.
	SentinelMaster   string
	SentinelPassword trigger.Secret
	Cluster          bool

	Layout         layoutName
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

// layoutName says how a queue is kept in Redis.
type layoutName string

// The values of redisLayout.
const (
	layoutList   layoutName = "list"
	layoutStream layoutName = "stream"
	layoutCelery layoutName = "celery"
	layoutBullMQ layoutName = "bullmq"
	layoutRQ     layoutName = "rq"
)

const maxPrioritySteps = 16

func (r *settings) Keys() []trigger.Key { return append(r.connectionKeys(), r.layoutKeys()...) }

func (r *settings) connectionKeys() []trigger.Key {
	return []trigger.Key{
		{
			Name: "redisURL", InKEDA: []string{"address"}, Secret: true, DefaultDoc: "required", Set: trigger.Into(&r.url, parseRedisURL),
			Doc: "`redis://user:password@host:port/database`, `rediss://` for TLS, or `host:port`. " +
				"For Sentinel and Cluster, several hosts separated by commas.",
		},
		{
			Name: "redisURLFromEnv", InKEDA: []string{"addressFromEnv"}, Secret: true, Set: trigger.Into(&r.url, parseRedisURL),
			Doc: "The workload's variable that holds the URL, in place of `redisURL`.",
		},
		{Name: "redisUsername", Set: trigger.Into(&r.Username, trigger.ParseText), Doc: "The ACL user. It overrides the URL's."},
		{
			Name: "redisUsernameFromEnv", Secret: true, Set: trigger.Into(&r.Username, trigger.ParseText),
			Doc: "The workload's variable that holds the ACL user.",
		},
		{
			Name: "redisPasswordFromEnv", InKEDA: []string{"passwordFromEnv"}, Secret: true, Verbatim: true, Set: trigger.Into(&r.Password, trigger.ParseText),
			Doc: "The workload's variable that holds the password. It overrides the URL's.",
		},
		{
			Name: "redisDatabase", InKEDA: []string{"databaseIndex"}, DefaultDoc: "the URL's, or `0`", Set: trigger.Into(&r.Database, parseRedisDatabase),
			Doc: "The database number.",
		},
		{
			Name: "redisCA", Secret: true, DefaultDoc: "the system's", Set: trigger.Into(&r.CA, connect.ParseCA),
			Doc: "PEM text of the authorities to trust with `rediss://`.",
		},
		{
			Name: "redisCAFromEnv", Secret: true, Set: trigger.Into(&r.CA, connect.ParseCA),
			Doc: "The workload's variable that holds that PEM text.",
		},
		{
			Name: "redisSentinelMaster", Set: trigger.Into(&r.SentinelMaster, trigger.ParseText),
			Doc: "The master's name. With it, the URL's hosts are sentinels.",
		},
		{
			Name: "redisSentinelPasswordFromEnv", Secret: true, Verbatim: true, Set: trigger.Into(&r.SentinelPassword, trigger.ParseText),
			Doc: "The workload's variable that holds the sentinels' own password.",
		},
		{Name: "redisCluster", Default: "false", Set: trigger.Into(&r.Cluster, trigger.ParseBool), Doc: "The URL's hosts are nodes of a Redis Cluster."},
	}
}

func (r *settings) layoutKeys() []trigger.Key {
	layouts := []layoutName{layoutList, layoutStream, layoutCelery, layoutBullMQ, layoutRQ}
	return []trigger.Key{
		{Name: "redisLayout", Default: "list", Set: trigger.Into(&r.Layout, trigger.OneOf(layouts...)), Doc: trigger.Alternatives(layouts, "`") + "."},
		{Name: "redisQueue", InKEDA: []string{"listName", "stream"}, DefaultDoc: "required", Set: trigger.Into(&r.Queues, trigger.ParseNames), Doc: "Queue names, separated by commas."},
		{Name: "redisGroup", InKEDA: []string{"consumerGroup"}, Set: trigger.Into(&r.Group, trigger.ParseText), Doc: "The consumer group. `stream` requires it."},
		{
			Name: "redisProcessingList", Set: trigger.Into(&r.ProcessingList, trigger.ParseText),
			Doc: "For `list`: the list that workers move running items to.",
		},
		{
			Name: "redisKeyPrefix", DefaultDoc: "`bull` for `bullmq`, `rq` for `rq`", Set: trigger.Into(&r.KeyPrefix, trigger.ParseText),
			Doc: "BullMQ's `prefix`, Celery's `global_keyprefix`, or text put before each list or stream name.",
		},
		{
			Name: "redisPrioritySteps", Default: "0,3,6,9", Set: trigger.Into(&r.PrioritySteps, parsePrioritySteps),
			Doc: "For `celery`: the `priority_steps` transport option.",
		},
		{
			Name: "redisPrioritySeparator", Default: `\x06\x16`, Set: trigger.Into(&r.PrioritySeparator, parseEscaped),
			Doc: "For `celery`: the `sep` transport option. Backslash escapes are read.",
		},
		{
			Name: "redisWorkerPrefix", DefaultDoc: "the workload's pods", Set: trigger.Into(&r.WorkerPrefix, trigger.ParseText),
			Doc: "For `celery`: the start of this workload's worker names or host names, whose heartbeats count.",
		},
	}
}

func (r *settings) Validate(p *trigger.Parser) {
	p.Require("redisURL", "set it to redis://host:6379, or set redisURLFromEnv "+
		"(KEDA drops that key if the workload's variable is unset or empty)")
	r.mergeURL(p)
	r.validateTopology(p)
	r.validateLayout(p)
}

// mergeURL fills in what the URL says and no other key overrides.
func (r *settings) mergeURL(p *trigger.Parser) {
	r.TLS = r.url.tls
	r.Username, r.Password = cmp.Or(r.Username, r.url.username), cmp.Or(r.Password, r.url.password)
	if !p.Given("redisDatabase") {
		r.Database = r.url.database
	}
	port := uint16(6379)
	if r.SentinelMaster != "" {
		port = 26379
	}
	for _, address := range r.url.addresses {
		r.Addresses = append(r.Addresses, trigger.Address{Host: address.Host, Port: cmp.Or(address.Port, port)})
	}
	if r.url.sentinel {
		p.Require("redisSentinelMaster", "a sentinel:// URL needs the master's name, such as mymaster")
	}
	if len(r.Addresses) > 0 && !r.TLS {
		p.Forbid("has no effect without TLS: start the URL with rediss://, or remove this key", "redisCA")
	}
	// Dropped, because fmt does not mask a Secret in an unexported field.
	r.url = redisURL{}
}

func (r *settings) validateTopology(p *trigger.Parser) {
	if p.Failed("redisSentinelMaster", "redisCluster") {
		return
	}
	switch {
	case r.Cluster && r.SentinelMaster != "":
		p.Fail("redisCluster", "a Redis has Sentinel or Cluster, not both: remove this key or redisSentinelMaster")
	case r.Cluster && r.Database != 0:
		p.Fail("redisCluster", "a cluster has only database 0: remove the database number")
	case !r.Cluster && r.SentinelMaster == "" && len(r.Addresses) > 1:
		p.Fail("redisURL", "names several hosts: keep one, or set redisSentinelMaster or redisCluster")
	}
	if r.SentinelMaster == "" {
		p.Forbid("has no effect without Sentinel: set redisSentinelMaster, or use redisPasswordFromEnv", "redisSentinelPasswordFromEnv")
	}
}

func (r *settings) validateLayout(p *trigger.Parser) {
	p.Require("redisQueue", "set it to the queue's name")
	if p.Failed("redisLayout") {
		return
	}
	onlyFor := func(layout layoutName, names ...string) {
		if r.Layout != layout {
			p.Forbid("has no effect on this layout: set redisLayout to "+string(layout)+", or remove this key", names...)
		}
	}
	onlyFor(layoutList, "redisProcessingList")
	onlyFor(layoutStream, "redisGroup")
	onlyFor(layoutCelery, "redisPrioritySteps", "redisPrioritySeparator", "redisWorkerPrefix")
	if r.Layout == layoutStream {
		p.Require("redisGroup", "set it to the workers' consumer group")
	}
	if slices.Contains(r.Queues, r.ProcessingList) {
		p.Fail("redisProcessingList", "is also in redisQueue, so its items would count twice: remove it there")
	}
}

func (r *settings) Traits() trigger.Traits {
	running := r.Layout != layoutList || r.ProcessingList != ""
	return trigger.Traits{
		SeesRunning: running, SeesCompletions: running, SeesPods: r.Layout != layoutList,
		ToSeeRunning: "Have workers move each item to a list while it runs (BLMOVE) and name it in redisProcessingList, or use a stream.",
	}
}

func (r *settings) Work() string {
	server := fmt.Sprint(r.Addresses, r.SentinelMaster, r.Database)
	queues := slices.Sorted(slices.Values(r.Queues))
	return fmt.Sprintf("%q %q", []string{server, string(r.Layout), r.KeyPrefix, r.Group, r.ProcessingList}, queues)
}

func parseRedisDatabase(text string) (int, error) {
	value, err := trigger.ParseNumber(text)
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
	items, err := trigger.SplitList(text, maxPrioritySteps)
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

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }
