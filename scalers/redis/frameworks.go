package redis

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// This file recognises a framework from outside Redis: by how its worker is started, and by its keys' names.

func programs() (all []*setup.Program) {
	for _, library := range libraries() {
		if library.program != nil {
			all = append(all, library.program)
		}
	}
	return all
}

var (
	// rqSubcommands come just before a worker's own arguments. Those that start with rq are django-rq's.
	rqSubcommands = []string{"worker", "worker-pool", "rqworker", "rqworker-pool"}
	// rqSwitches are the flags that take no value.
	rqSwitches = []string{
		"-b", "--burst", "-v", "--verbose", "-q", "--quiet", "-s", "--with-scheduler",
		"-d", "--disable-default-exception-handler", "--disable-job-desc-logging",
	}
	plainName = regexp.MustCompile(`^[\w.:-]+$`)
)

// rqQueues returns the arguments that belong to no flag.
func rqQueues(worker setup.Container) (queues []string) {
	start := slices.IndexFunc(worker.Words, func(word string) bool {
		return slices.Contains(rqSubcommands, path.Base(word))
	})
	if start < 0 || worker.HiddenFlags {
		return nil
	}
	own := setup.Container{Words: worker.Words[start+1:], Env: worker.Env, HiddenEnv: worker.HiddenEnv}
	isValue := false
	for _, word := range own.Words {
		switch {
		case isValue:
			isValue = false
		case strings.HasPrefix(word, "-"):
			isValue = !strings.Contains(word, "=") && !slices.Contains(rqSwitches, word)
		case plainName.MatchString(word):
			queues = append(queues, word)
		default:
			// A script goes on here, or a value had spaces in it.
			return nil
		}
	}
	if queues == nil && own.Lacks("-c", "RQ_CONFIG") {
		return []string{"default"}
	}
	return queues
}

// rqConcurrency is 0 for a pool whose size is not shown.
func rqConcurrency(worker setup.Container) int {
	if !worker.Mentions("worker-pool") {
		return 1
	}
	workers, _ := worker.Number(1, "--num-workers", "-n")
	return workers
}

// splitKey returns "" for a name that is no key of the layout. Other programs have keys that end alike, so
// under another layout only the framework's default prefix counts.
func (s *settings) splitKey(layout layoutName, key string) (prefix, name string) {
	byDefault := settings{Layout: layout}
	for _, pattern := range libraryNamed(layout).keyPatterns {
		match := pattern.FindStringSubmatch(key)
		if match != nil && (s.Layout == layout || match[1]+":" == byDefault.prefix()) {
			return match[1] + ":", match[2]
		}
	}
	return "", ""
}

// namesInKeys returns redisQueue as the layout takes it, or "" if that has none of the layout's keys.
func (s *settings) namesInKeys(layout layoutName) string {
	var names []string
	var also string
	for _, queue := range s.Queues {
		prefix, name := s.splitKey(layout, queue)
		if name != "" && s.Layout == layout && prefix != s.prefix() {
			also = ", and redisKeyPrefix to the start of the key"
		}
		if name = cmp.Or(name, queue); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if slices.Equal(names, s.Queues) {
		return ""
	}
	return "redisQueue: " + strings.Join(names, ",") + also
}

// toReadAs is a sentence that tells a user how to change to a layout.
func (s *settings) toReadAs(layout layoutName) string {
	fix := "Set redisLayout: " + string(layout)
	if names := s.namesInKeys(layout); names != "" {
		fix += " and " + names
	}
	return fix + "."
}

// toSeeRunning is the advice for a list, which may be a framework's.
func (s *settings) toSeeRunning() string {
	for _, library := range libraries() {
		if s.namesInKeys(library.name) != "" {
			return s.toReadAs(library.name)
		}
	}
	if slices.Contains(s.Queues, "celery") {
		return s.toReadAs(layoutCelery)
	}
	return "For Celery, BullMQ or RQ, set redisLayout. Otherwise have workers move each item to a list " +
		"while it runs (BLMOVE) and name it in redisProcessingList, or use a stream."
}
