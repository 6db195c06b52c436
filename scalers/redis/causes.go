package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/netguard"
)

var (
	errGarbled  = errors.New("garbled reply")
	errTooLarge = errors.New("reply too large")
	errPanicked = errors.New("panic")

	errTooManyNodes = errors.New("too many cluster nodes")
)

// commandError is the failure of one command, as opposed to its connection's.
type commandError struct {
	command *goredis.Cmd
	err     error
}

func (e *commandError) Error() string { return e.command.Name() + " failed" }
func (e *commandError) Unwrap() error { return e.err }

// recoverTo turns a panic into an error. The value is dropped, since it may quote a reply.
func recoverTo(err *error) {
	if recover() != nil {
		*err = errPanicked
	}
}

// replyText is what Redis said, or "" if the error is not a reply. It is for matching, never for showing.
func replyText(err error) string {
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		return reply.Error()
	}
	return ""
}

func isTooLarge(err error) bool { return errors.Is(err, errTooLarge) }

func isReply(err error) bool { return replyText(err) != "" }

func replyCode(err error) string {
	code, _, _ := strings.Cut(replyText(err), " ")
	return code
}

// isDenied covers an ACL, and a managed Redis that has removed the command.
func isDenied(err error) bool {
	return replyCode(err) == "NOPERM" || strings.HasPrefix(replyText(err), "ERR unknown ")
}

// describe completes "Redis at host:port ...". It never quotes err, which may hold a reply.
func describe(err error, at endpoint) string {
	if failed, ok := errors.AsType[*sentinelError](err); ok {
		if !isReply(failed.cause) {
			return describe(failed.cause, at)
		}
		return "named no master: check that the hosts are sentinels, redisSentinelMaster and redisSentinelPasswordFromEnv"
	}
	if isReply(err) && !errors.Is(err, goredis.Nil) {
		return describeReply(err, at)
	}
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return "cannot be dialled: " + refused.Error()
	}
	timeout, isNetwork := errors.AsType[net.Error](err)
	switch {
	case isTooLarge(err):
		return fmt.Sprintf("sent a reply over the limit of %d MiB: keep large payloads out of the queue", maxReplyBytes>>20)
	case errors.Is(err, errTooManyNodes):
		return fmt.Sprintf("is a cluster of over %d nodes, which is the limit", maxClusterNodes)
	case errors.Is(err, errPanicked):
		return "could not be read because of a bug in inferscale: please report it"
	case isType[*tls.CertificateVerificationError](err):
		return "has a certificate that is not trusted for this host name: set redisCA or redisCAFromEnv, and use a name that it lists"
	case isType[tls.RecordHeaderError](err):
		return "does not speak TLS: use redis://, or the TLS port"
	case isType[*net.DNSError](err):
		return "has a name that does not resolve: check redisURL, and write a Service as name.namespace"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refused the connection: check that it is running, and the port in redisURL"
	case errors.Is(err, context.Canceled), errors.Is(err, goredis.ErrPoolTimeout), isNetwork && timeout.Timeout():
		return "did not answer in time: check its load, any NetworkPolicy, and whether the URL should be redis:// or rediss://"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "closed the connection: check that it is running, and whether it needs rediss://"
	case isNetwork:
		return "cannot be reached: check redisURL, the network, and that it asks for no client certificate"
	}
	return "sent a reply that is not Redis's: check the port in redisURL"
}

func isType[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

func describeReply(err error, at endpoint) string {
	text := replyText(err)
	subject := "a command"
	if failed, ok := errors.AsType[*commandError](err); ok {
		subject = describeCommand(failed.command)
	}
	switch code := replyCode(err); {
	case code == "NOAUTH":
		return "wants a password: set redisPasswordFromEnv. If you have, check that the variable is set in the workload's " +
			"first container: KEDA silently drops a FromEnv key whose variable is unset or empty"
	case code == "WRONGPASS", strings.HasPrefix(text, "ERR invalid password"), strings.HasPrefix(text, "ERR AUTH"):
		return "rejected the user or password: check redisPasswordFromEnv and redisUsername"
	case code == "NOPERM":
		return "denies " + subject + ": grant the user +@read on the queue's keys"
	case code == "WRONGTYPE":
		return "holds another type of value for " + subject + ": check redisLayout and redisQueue"
	case code == "LOADING":
		return "is still loading its data: wait for it to finish"
	case code == "BUSY":
		return "is busy running a script: wait, or end it with SCRIPT KILL"
	case code == "MOVED", code == "ASK":
		if !at.cluster {
			return "is a cluster node: set redisCluster to true"
		}
		fallthrough
	case code == "CLUSTERDOWN", code == "TRYAGAIN", code == "MASTERDOWN":
		return "has no master for the queue's keys: wait for the failover, or repair the cluster"
	case strings.HasPrefix(text, "ERR DB index"), strings.HasPrefix(text, "ERR SELECT"):
		return "has no such database: check the number in redisURL or redisDatabase"
	case strings.HasPrefix(text, "ERR max number of clients"):
		return "has no connection to spare: raise its maxclients"
	case strings.Contains(text, "cluster support disabled"):
		return "is not a cluster: remove redisCluster"
	case isDenied(err):
		return "does not know " + subject + ": if it is a sentinel, set redisSentinelMaster"
	}
	return "answered " + subject + " with an error: see its log"
}

// describeCommand shows the command and key, which are ours and not the server's.
func describeCommand(command *goredis.Cmd) string {
	name, args := strings.ToUpper(command.Name()), command.Args()
	switch {
	case name == "XINFO" && len(args) > 2:
		return fmt.Sprintf("XINFO %.80q", args[2])
	case name == "HMGET" || name == "HGET" || name == "EXISTS" || len(args) < 2:
		// Their keys may hold an id that the server gave.
		return name
	}
	return fmt.Sprintf("%s %.80q", name, args[1])
}
