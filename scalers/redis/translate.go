package redis

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

var kedaTypes = []string{
	"redis", "redis-cluster", "redis-sentinel", "redis-streams", "redis-cluster-streams", "redis-sentinel-streams",
}

// kedaDefaultTarget is that of listLength, streamLength and pendingEntriesCount.
const kedaDefaultTarget = "5"

var (
	// unackedPattern matches the keys of Celery's running tasks, and captures their prefix.
	unackedPattern = regexp.MustCompile(`^(.*)unacked(?:_index)?$`)
	// sideKeyPatterns match the other libraries' keys of running and postponed jobs.
	sideKeyPatterns = map[layoutName]*regexp.Regexp{
		layoutBullMQ: regexp.MustCompile(`:.+:(active|delayed)$`),
		layoutRQ:     regexp.MustCompile(`:wip:|:queue:.+:intermediate$`),
	}
)

func translate(t *setup.Translation) error {
	t.Keys["queueTarget"] = kedaDefaultTarget
	if strings.HasSuffix(t.Type, "-streams") {
		return cmp.Or(translateStream(t), t.RefuseComma("stream"), translateConnection(t))
	}
	t.Move("listLength", "queueTarget")
	if err := t.RefuseComma("listName"); err != nil {
		return err
	}
	t.Move("listName", "redisQueue")
	if !translateUnacked(t) {
		chooseLayout(t)
	}
	return translateConnection(t)
}

func translateStream(t *setup.Translation) error {
	target := setup.StreamTarget(t.Given)
	t.Move(target, "queueTarget")
	if target == "streamLength" {
		return errors.New("inferscale needs a stream's consumerGroup")
	}
	t.Keys["redisLayout"] = string(layoutStream)
	t.Move("activationLagCount", "activationQueueDepth")
	if target == "pendingEntriesCount" {
		t.CountsRunning = true
		t.Notes = append(t.Notes, "KEDA counted only pending entries, and inferscale counts unread ones too")
	}
	t.Take("streamLength", "lagCount", "pendingEntriesCount")
	return nil
}

// translateUnacked reports whether the key holds Celery's running tasks. It is then a hash or its index, not a queue.
func translateUnacked(t *setup.Translation) bool {
	key := t.Keys["redisQueue"]
	match := unackedPattern.FindStringSubmatch(key)
	if match == nil || slices.Contains(t.Worker.Queues, key) {
		return false
	}
	prefix := match[1]
	if prefix != "" && t.Worker.Program != celeryLibrary().program {
		return false
	}
	t.Keys["redisLayout"], t.Keys["redisKeyPrefix"] = string(layoutCelery), prefix
	t.IsSideKey = true
	return true
}

// translateCeleryPrefix reports whether the key may be a queue of the worker's behind Celery's global_keyprefix,
// which no command shows. With the wrong prefix no running task is seen, so a key in doubt stays a plain list.
func translateCeleryPrefix(t *setup.Translation, key string) bool {
	queues := t.Worker.Queues
	if queues == nil {
		queues = []string{"celery"}
	}
	if t.Worker.Program != celeryLibrary().program || slices.Contains(queues, key) {
		return false
	}
	// A colon or a hash tag is the usual end of a prefix, and rare in a queue's name.
	isInDoubt := strings.ContainsAny(key, ":}")
	for _, queue := range queues {
		prefix, endsInQueue := strings.CutSuffix(key, queue)
		if endsInQueue && strings.TrimRight(prefix, ":}") != prefix {
			t.Keys["redisLayout"], t.Keys["redisKeyPrefix"], t.Keys["redisQueue"] = string(layoutCelery), prefix, queue
			t.Notes = append(t.Notes, fmt.Sprintf("%.64q is taken for Celery's global_keyprefix", prefix))
			return true
		}
		isInDoubt = isInDoubt || endsInQueue
	}
	if isInDoubt {
		t.Notes = append(t.Notes, "its key is read as a plain list, since it may start with Celery's global_keyprefix: "+
			"to count running tasks, set redisLayout: celery, and move any such prefix to redisKeyPrefix")
	}
	return isInDoubt
}

// chooseLayout reads a list as a library's queue if its key is one of the library's, or the worker consumes it.
func chooseLayout(t *setup.Translation) {
	key := t.Keys["redisQueue"]
	if translateCeleryPrefix(t, key) {
		return
	}
	for _, library := range libraries() {
		isRun := library.program != nil && library.program == t.Worker.Program
		known := settings{}
		if isRun {
			known.Layout = library.name
		}
		prefix, queue := known.splitKey(library.name, key)
		// Celery's key is its queue's name, unless control characters and a priority follow.
		if isRun && library.keyPatterns == nil && !strings.ContainsFunc(key, unicode.IsControl) {
			queue = key
		}
		isConsumed := !isRun || t.Worker.Queues == nil || slices.Contains(t.Worker.Queues, queue)
		if queue == "" || !isConsumed {
			continue
		}
		t.Keys["redisLayout"], t.Keys["redisQueue"] = string(library.name), queue
		if prefix = strings.TrimSuffix(prefix, ":"); prefix != library.prefix {
			t.Keys["redisKeyPrefix"] = prefix
		}
		if pattern := sideKeyPatterns[library.name]; pattern != nil {
			t.IsSideKey, t.SideOf = pattern.MatchString(key), strings.TrimSuffix(queue, ":intermediate")
		}
		return
	}
	t.Notes = append(t.Notes, "its key is taken for a list or a sorted set: if it is a set or a hash, "+
		"which inferscale cannot read, keep KEDA's trigger")
}

func translateConnection(t *setup.Translation) error {
	t.UsedParameters = []string{"address", "addresses", "host", "hosts", "port", "ports", "username", "password"}
	t.DropIfOff("enableTLS", "unsafeSsl")
	t.Move("enableTLS", "redisTLS")
	if t.Keys["redisTLS"] != "" || slices.Contains(t.Parameters, "tls") {
		t.UsedParameters = append(t.UsedParameters, "tls", "ca", "cert", "Cert", "key")
	}
	t.Move("addressesFromEnv", "redisURLFromEnv")
	t.Move("username", "redisUsername")
	t.Move("usernameFromEnv", "redisUsernameFromEnv")
	if strings.Contains(t.Type, "cluster") {
		t.Keys["redisCluster"] = "true"
		t.Take("databaseIndex") // KEDA ignores it there.
	}
	if strings.Contains(t.Type, "sentinel") {
		t.UsedParameters = append(t.UsedParameters, "sentinelMaster", "sentinelPassword")
		t.Move("sentinelPasswordFromEnv", "redisSentinelPasswordFromEnv")
	} else {
		t.Take("sentinelMaster", "sentinelMasterFromEnv", "sentinelPasswordFromEnv")
	}
	if t.Given["password"] != "" {
		return errors.New("inferscale takes a password from passwordFromEnv or a TriggerAuthentication, not as text")
	}
	return cmp.Or(t.Refuse("sentinelMasterFromEnv"), joinHostsAndPorts(t))
}

func joinHostsAndPorts(t *setup.Translation) error {
	hosts, _ := trigger.ParseNames(t.Take("host", "hosts"))
	ports := strings.FieldsFunc(t.Take("port", "ports"), func(r rune) bool { return r == ',' || r == ' ' })
	isInVariables := t.Take("hostFromEnv", "hostsFromEnv", "portFromEnv", "portsFromEnv") != ""
	if len(hosts) != len(ports) || isInVariables {
		return errors.New("inferscale needs each host with its port in one place, as in address or addressFromEnv")
	}
	for i := range hosts {
		hosts[i] = net.JoinHostPort(hosts[i], ports[i])
	}
	if len(hosts) > 0 {
		t.Keys["redisURL"] = strings.Join(hosts, ",")
		t.Renamed["host"], t.Renamed["hosts"] = "redisURL", "redisURL"
	}
	return nil
}
