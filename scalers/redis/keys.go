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

const (
	sourceName trigger.Source = "redis"

	serverPort   = 6379
	sentinelPort = 26379
	// maxPrioritySteps is above the ten priorities that kombu has. Each costs a command in every read.
	maxPrioritySteps = 16
)

var keyNames = connect.KeyNames{
	Prefix: "redis", Address: "redisURL",
	TurnTLSOn: "start redisURL with rediss://", TurnTLSOff: "start redisURL with redis://",
}

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: sourceName, Title: "Redis", Gives: trigger.GivesQueue,
		NewSettings: func() trigger.Settings { return new(settings) }, Placeholders: placeholders, Programs: programs(),
		Replaces: kedaTypes, Translate: translate,
	}}
}

// placeholders choose a stream, which shows running and finished work.
func placeholders(metadata map[string]string) map[string]string {
	keys := map[string]string{
		"redisURL": source.Nowhere, "redisQueue": "simulated", "redisLayout": string(layoutStream),
	}
	layout, given := metadata["redisLayout"]
	if !given || strings.EqualFold(layout, string(layoutStream)) {
		keys["redisGroup"] = "simulated"
	}
	return keys
}

// settings holds the values of the source's keys.
type settings struct {
	// Addresses are those of the server, the sentinels or some of the cluster's nodes.
	Addresses          []trigger.Address
	TLS                connect.TLS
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

	// url is set only until Validate has merged it into the fields above.
	url redisURL
}

// layoutName says how a queue is kept in Redis.
type layoutName string

func (s *settings) Keys() []trigger.Key {
	return slices.Concat(s.connectionKeys(), s.TLS.Keys(keyNames), s.layoutKeys())
}

func (s *settings) connectionKeys() []trigger.Key {
	url := trigger.Key{
		Name: "redisURL", Common: true, Secret: true, Locates: true, DefaultDoc: "required",
		InKEDA:     []string{"address", "addresses", "hosts", "port", "ports"},
		Parameters: []string{"address", "addresses", "host:port", "hosts:ports", "host"},
		Set:        trigger.Into(&s.url, parseURL),
		Doc: "`redis://user:password@host:port/database`, `rediss://` for TLS, or `host:port`. " +
			"`valkey://` and `valkeys://` mean the same. " +
			"For Sentinel and Cluster, several hosts separated by commas.",
	}
	username := trigger.Key{
		Name: "redisUsername", Parameters: []string{"username"}, Set: trigger.Into(&s.Username, trigger.ParseText),
		Doc: "The ACL user. It overrides the URL's.",
	}
	return []trigger.Key{
		url, url.FromEnv("addressFromEnv"),
		username, username.FromEnv(),
		{
			Name: "redisPasswordFromEnv", Common: true, InKEDA: []string{"passwordFromEnv"},
			Secret: true, Verbatim: true, Parameters: []string{"password"},
			Set: trigger.Into(&s.Password, trigger.ParseText),
			Doc: "The workload's variable that holds the password. It overrides the URL's.",
		},
		{
			Name: "redisTLS", Common: true, Locates: true, Parameters: []string{"tls"}, DefaultDoc: "the URL's",
			Set: trigger.Into(&s.TLS.On, trigger.ParseBool),
			Doc: "`true` turns TLS on for a URL that does not start with `rediss://`.",
		},
		{
			Name: "redisDatabase", InKEDA: []string{"databaseIndex"}, DefaultDoc: "the URL's, or `0`",
			Locates: true, Parameters: []string{"databaseIndex"},
			Set: trigger.Into(&s.Database, parseDatabase),
			Doc: "The database number.",
		},
		{
			Name: "redisSentinelMaster", InKEDA: []string{"sentinelMaster", "sentinelMasterFromEnv"},
			Locates: true, Parameters: []string{"sentinelMaster"},
			Set: trigger.Into(&s.SentinelMaster, trigger.ParseText),
			Doc: "The master's name. With it, the URL's hosts are sentinels.",
		},
		{
			Name: "redisSentinelPasswordFromEnv", Secret: true, Verbatim: true,
			Parameters: []string{"sentinelPassword"},
			Set:        trigger.Into(&s.SentinelPassword, trigger.ParseText),
			Doc:        "The workload's variable that holds the sentinels' own password.",
		},
		{
			Name: "redisCluster", Default: "false", Set: trigger.Into(&s.Cluster, trigger.ParseBool),
			Doc: "The URL's hosts are nodes of a Redis Cluster.",
		},
	}
}

func (s *settings) layoutKeys() []trigger.Key {
	var layouts []layoutName
	for _, library := range libraries() {
		layouts = append(layouts, library.name)
	}
	return []trigger.Key{
		{
			Name: "redisLayout", Default: "list", Set: trigger.Into(&s.Layout, trigger.OneOf(layouts...)),
			Doc: trigger.Alternatives(layouts, "`") + ".",
		},
		{
			Name: "redisQueue", InKEDA: []string{"listName", "stream"}, Locates: true, DefaultDoc: "required",
			Set: trigger.Into(&s.Queues, trigger.ParseNames),
			Doc: "Queue names, separated by commas. For `list`, each is a list or a sorted set.",
		},
		{
			Name: "redisGroup", InKEDA: []string{"consumerGroup"}, Locates: true,
			Set: trigger.Into(&s.Group, trigger.ParseText),
			Doc: "The consumer group. `stream` requires it.",
		},
		{
			Name: "redisProcessingList", Set: trigger.Into(&s.ProcessingList, trigger.ParseText),
			Doc: "For `list`: the list that workers move running items to.",
		},
		{
			Name: "redisKeyPrefix", DefaultDoc: "`bull` for `bullmq`, `rq` for `rq`",
			Set: trigger.Into(&s.KeyPrefix, trigger.ParseText),
			Doc: "BullMQ's `prefix`, Celery's `global_keyprefix`, or text put before each list or stream name.",
		},
		{
			Name: "redisPrioritySteps", Default: "0,3,6,9", Set: trigger.Into(&s.PrioritySteps, parsePrioritySteps),
			Doc: "For `celery`: the `priority_steps` transport option.",
		},
		{
			Name: "redisPrioritySeparator", Default: `\x06\x16`, Set: trigger.Into(&s.PrioritySeparator, parseEscaped),
			Doc: "For `celery`: the `sep` transport option. Backslash escapes are read.",
		},
		{
			Name: "redisWorkerPrefix", DefaultDoc: "the workload's pods",
			Set: trigger.Into(&s.WorkerPrefix, trigger.ParseText),
			Doc: "For `celery`: the start of this workload's worker names or host names, whose heartbeats count.",
		},
	}
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("redisURL", "set it to redis://host:6379, or set redisURLFromEnv "+
		"(KEDA drops that key if the workload's variable is unset or empty)")
	s.mergeURL(p)
	s.TLS.Validate(p, keyNames)
	s.validateTopology(p)
	s.validateLayout(p)
}

// mergeURL fills in what the URL says and no other key overrides.
func (s *settings) mergeURL(p *trigger.Parser) {
	// A URL that is wrong, or that a manifest leaves to a variable, is no reason to reject the TLS keys.
	s.TLS.On = s.TLS.On || s.url.tls || len(s.url.addresses) == 0
	s.Username = cmp.Or(s.Username, s.url.username)
	s.Password = cmp.Or(s.Password, s.url.password)
	if !p.Given("redisDatabase") {
		s.Database = s.url.database
	}
	port := uint16(serverPort)
	if s.SentinelMaster != "" {
		port = sentinelPort
	}
	for _, address := range s.url.addresses {
		s.Addresses = append(s.Addresses, trigger.Address{Host: address.Host, Port: cmp.Or(address.Port, port)})
	}
	if s.url.sentinel {
		p.Require("redisSentinelMaster", "a sentinel:// URL needs the master's name, such as mymaster")
	}
	// Dropped, because fmt does not mask a Secret in an unexported field.
	s.url = redisURL{}
}

func (s *settings) validateTopology(p *trigger.Parser) {
	if p.Failed("redisSentinelMaster", "redisCluster") {
		return
	}
	// In a manifest, the master's name may be in a Secret that has not been read.
	hasSentinel := p.Given("redisSentinelMaster")
	switch {
	case s.Cluster && hasSentinel:
		p.Fail("redisCluster", "a Redis has Sentinel or Cluster, not both: remove this key or redisSentinelMaster")
	case s.Cluster && s.Database != 0:
		p.Fail("redisCluster", "a cluster has only database 0: remove the database number")
	case !s.Cluster && !hasSentinel && len(s.Addresses) > 1:
		p.Fail("redisURL", "names several hosts: keep one, or set redisSentinelMaster or redisCluster")
	}
	if !hasSentinel {
		p.Forbid("has no effect without Sentinel: set redisSentinelMaster, or use redisPasswordFromEnv",
			"redisSentinelPasswordFromEnv")
	}
}

func (s *settings) validateLayout(p *trigger.Parser) {
	p.Require("redisQueue", "set it to the queue's name")
	if p.Failed("redisLayout") {
		return
	}
	onlyFor := func(layout layoutName, names ...string) {
		if s.Layout != layout {
			fix := "set redisLayout to " + string(layout) + ", or remove this key"
			p.Forbid("has no effect on this layout: "+fix, names...)
		}
	}
	onlyFor(layoutList, "redisProcessingList")
	onlyFor(layoutStream, "redisGroup")
	onlyFor(layoutCelery, "redisPrioritySteps", "redisPrioritySeparator", "redisWorkerPrefix")
	if s.Layout == layoutStream {
		p.Require("redisGroup", "set it to the workers' consumer group")
	}
	if slices.Contains(s.Queues, s.ProcessingList) {
		p.Fail("redisProcessingList", "is also in redisQueue, so its items would count twice: remove it there")
	}
}

func (s *settings) Traits() trigger.Traits {
	running := s.Layout != layoutList || s.ProcessingList != ""
	return trigger.Traits{
		SeesRunning: running, SeesCompletions: running, SeesPods: s.Layout != layoutList, TimesJobs: running,
		HearsHeartbeats: s.Layout == layoutCelery, ToSeeRunning: s.toSeeRunning(),
	}
}

func (s *settings) Work() string {
	server := fmt.Sprint(s.Addresses, s.SentinelMaster, s.Database)
	queues := slices.Sorted(slices.Values(s.Queues))
	return fmt.Sprintf("%q %q", []string{server, string(s.Layout), s.KeyPrefix, s.Group, s.ProcessingList}, queues)
}

// prefix starts every key of the layout.
func (s *settings) prefix() string {
	if usual := libraryNamed(s.Layout).prefix; usual != "" {
		return strings.TrimSuffix(cmp.Or(s.KeyPrefix, usual), ":") + ":"
	}
	return s.KeyPrefix
}

func parseDatabase(text string) (int, error) {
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
		steps[i], err = strconv.Atoi(item)
		if err != nil || steps[i] < 0 {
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
