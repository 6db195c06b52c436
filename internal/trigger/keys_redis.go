package trigger

// Redis configures the redis source.
type Redis struct {
	URL            Secret
	Password       Secret
	Layout         RedisLayout
	Queues         []string
	Group          string
	ProcessingList string
	KeyPrefix      string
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

func (r *Redis) keys() []key {
	layouts := []RedisLayout{LayoutList, LayoutStream, LayoutCelery, LayoutBullMQ, LayoutRQ}
	return []key{
		{name: "redisURL", secret: true, set: into(&r.URL, parseText), doc: "`redis://`, `rediss://` or `host:port`."},
		{name: "redisURLFromEnv", secret: true, set: into(&r.URL, parseText), doc: "The workload's variable that holds the URL."},
		{name: "redisPasswordFromEnv", secret: true, verbatim: true, set: into(&r.Password, parseText), doc: "The workload's variable that holds the password."},
		{name: "redisLayout", preset: "list", set: into(&r.Layout, oneOf(layouts...)), doc: alternatives(layouts, "`") + "."},
		{name: "redisQueue", presetDoc: "required", set: into(&r.Queues, parseNames), doc: "Queue names, separated by commas."},
		{name: "redisGroup", set: into(&r.Group, parseText), doc: "The consumer group of a stream."},
		{name: "redisProcessingList", set: into(&r.ProcessingList, parseText), doc: "The list that workers move running items to."},
		{name: "redisKeyPrefix", set: into(&r.KeyPrefix, parseText), doc: "The prefix of the queue's keys."},
	}
}

func (r *Redis) validate(p *parser) {
	if !p.given("redisURLFromEnv") {
		p.require("redisURL", "set it to redis://host:6379")
	}
	p.require("redisQueue", "set it to the queue's name")
}

func (r *Redis) sight() Sight {
	running := r.Layout != LayoutList || r.ProcessingList != ""
	return Sight{Running: running, Completions: running, Pods: r.Layout == LayoutStream}
}
