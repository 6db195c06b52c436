package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/panics"
)

// ownError is an error in our own words. Any other may quote a reply, and is never shown.
type ownError string

func (e ownError) Error() string { return string(e) }

var (
	errGarbled      = ownError("it sent a reply that is not Redis's: check the port in redisURL")
	errTooManyNodes = ownError(fmt.Sprintf("it is a cluster of over %d nodes, which is the limit", maxClusterNodes))
	errTooLarge     = ownError(fmt.Sprintf(
		"it sent a reply over the limit of %d MiB: keep large payloads out of the queue", maxReplyBytes>>20))
	errNoMaster = ownError("it named no master: " +
		"check that the hosts are sentinels, redisSentinelMaster and redisSentinelPasswordFromEnv")
)

// commandError is the failure of one command, as opposed to its connection's.
type commandError struct {
	command goredis.Cmder
	err     error
}

func (e *commandError) Error() string { return e.command.Name() + " failed" }
func (e *commandError) Unwrap() error { return e.err }

// containPanic logs a panic in work, and returns it as an error.
func containPanic(log *zap.Logger, work func() error) (err error) {
	var panicked error
	defer func() {
		if panicked != nil {
			err = ownError(panicked.Error())
		}
	}()
	defer panics.Recover(log, "the redis source", &panicked)
	return work()
}

// replyText is what Redis said, or "" if the error is not a reply. It is for matching, never for showing.
func replyText(err error) string {
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		return reply.Error()
	}
	return ""
}

func isReply(err error) bool { return replyText(err) != "" }

func replyCode(err error) string {
	code, _, _ := strings.Cut(replyText(err), " ")
	return code
}

// isDenied covers an ACL, and a managed Redis that has removed the command.
func isDenied(err error) bool {
	return replyCode(err) == "NOPERM" || strings.HasPrefix(replyText(err), "ERR unknown ")
}

// explain gives the cause of a failure and its fix.
func (e endpoint) explain(err error) string {
	return "Redis at " + e.addresses + ": " + e.cause(err)
}

func (e endpoint) cause(err error) string {
	if own, ok := errors.AsType[ownError](err); ok {
		return own.Error()
	}
	if limit, ok := errors.AsType[*fair.LimitError](err); ok {
		return limit.Error()
	}
	if isReply(err) && !errors.Is(err, goredis.Nil) {
		return e.replyCause(err)
	}
	if errors.Is(err, goredis.ErrPoolTimeout) {
		err = context.DeadlineExceeded
	}
	explained := keyNames.Explain(err, e.tls.On)
	switch {
	case explained == nil:
		return errGarbled.Error()
	case errors.Is(explained, connect.ErrTimeout) && e.tls.On:
		// Redis takes the start of a handshake for a command, and waits for the end of its line.
		return explained.Error() + "; if the port does not serve TLS, " + keyNames.TurnTLSOff
	}
	return explained.Error()
}

func (e endpoint) replyCause(err error) string {
	text, code := replyText(err), replyCode(err)
	redirected := code == "MOVED" || code == "ASK"
	subject := "a command"
	if failed, ok := errors.AsType[*commandError](err); ok {
		subject = describeCommand(failed.command)
	}
	switch {
	case code == "NOAUTH":
		return "it wants a password: set redisPasswordFromEnv. If you have, check that the variable is set in the " +
			"workload's first container: KEDA silently drops a FromEnv key whose variable is unset or empty"
	case code == "WRONGPASS", strings.HasPrefix(text, "ERR invalid password"), strings.HasPrefix(text, "ERR AUTH"):
		return "it rejected the user or password: check redisPasswordFromEnv and redisUsername"
	case code == "NOPERM":
		return "it denies " + subject + ": grant the user +@read on the queue's keys"
	case code == "WRONGTYPE":
		return "it holds another type of value for " + subject + ": check redisLayout and redisQueue"
	case code == "LOADING":
		return "it is still loading its data: wait for it to finish"
	case code == "BUSY":
		return "it is busy running a script: wait, or end it with SCRIPT KILL"
	case redirected && !e.cluster:
		return "it is a cluster node: set redisCluster to true"
	case redirected, code == "CLUSTERDOWN", code == "TRYAGAIN", code == "MASTERDOWN":
		return "it has no master for the queue's keys: wait for the failover, or repair the cluster"
	case strings.HasPrefix(text, "ERR DB index"), strings.HasPrefix(text, "ERR SELECT"):
		return "it has no such database: check the number in redisURL or redisDatabase"
	case strings.HasPrefix(text, "ERR max number of clients"):
		return "it has no connection to spare: raise its maxclients"
	case strings.Contains(text, "cluster support disabled"):
		return "it is not a cluster: remove redisCluster"
	case isDenied(err):
		return "it does not know " + subject + ": if it is a sentinel, set redisSentinelMaster"
	}
	return "it answered " + subject + " with an error: see its log"
}

// describeCommand shows the command and key, which are ours and not the server's.
func describeCommand(command goredis.Cmder) string {
	name, args := strings.ToUpper(command.Name()), command.Args()
	switch name {
	case "XINFO":
		return fmt.Sprintf("XINFO %.80q", args[2])
	case "HMGET", "HGET", "EXISTS":
		// Their keys may hold an id that the server gave.
		return name
	}
	return fmt.Sprintf("%s %.80q", name, args[1])
}
