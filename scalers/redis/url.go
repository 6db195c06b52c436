package redis

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
)

// maxHosts limits the sentinels that are asked at once, and the nodes that a cluster is found from.
const maxHosts = 16

// redisURL is what redisURL says. An address's port is zero where it was left out.
type redisURL struct {
	addresses          []trigger.Address
	tls, sentinel      bool
	username, password trigger.Secret
	database           int
}

var errEscaping = errors.New("cannot tell where the password ends: " +
	"percent-encode it (/ is %2F, ? is %3F, % is %25), or move it to redisPasswordFromEnv")

// parseURL also takes the broker URLs that Celery's workers already have, which join several
// sentinel:// URLs with semicolons. net/url cannot read several hosts, and its errors quote the password.
func parseURL(text string) (redisURL, error) {
	parts := strings.Split(text, ";sentinel://")
	parsed, err := parseOneURL(parts[0])
	if err != nil {
		return redisURL{}, err
	}
	for _, part := range parts[1:] {
		next, err := parseOneURL("sentinel://" + part)
		if err != nil {
			return redisURL{}, err
		}
		parsed.addresses = append(parsed.addresses, next.addresses...)
	}
	if len(parsed.addresses) > maxHosts {
		return redisURL{}, fmt.Errorf("names too many hosts: list at most %d, from which the rest are found", maxHosts)
	}
	return parsed, nil
}

func parseOneURL(text string) (redisURL, error) {
	var parsed redisURL
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		scheme, rest = "redis", text
	}
	switch strings.ToLower(scheme) {
	case "redis", "valkey":
	case "rediss", "valkeys":
		parsed.tls = true
	case "sentinel":
		parsed.sentinel = true
	default:
		return parsed, errors.New("has an unknown scheme: write redis://host:6379, or rediss:// for TLS")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		if err := parsed.readUser(rest[:at]); err != nil {
			return parsed, err
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	for host := range strings.SplitSeq(hosts, ",") {
		address, err := trigger.ParseAddress(strings.TrimSpace(host))
		// A bare word is more likely a secret under the wrong key than a host, and hosts are shown.
		if err != nil || !hasScheme && address.Port == 0 {
			return parsed, errors.New("has no valid host and port: write redis://host:6379 or host:6379")
		}
		parsed.addresses = append(parsed.addresses, address)
	}
	err := parsed.readOptions(strings.TrimSuffix(path, "/"), query)
	return parsed, err
}

func (u *redisURL) readUser(text string) error {
	escapedName, escapedPassword, _ := strings.Cut(text, ":")
	name, nameErr := url.PathUnescape(escapedName)
	password, passwordErr := url.PathUnescape(escapedPassword)
	if nameErr != nil || passwordErr != nil || strings.ContainsAny(text, "/?") {
		return errEscaping
	}
	u.username, u.password = trigger.Secret(name), trigger.Secret(password)
	return nil
}

// readOptions ignores the options that tune the workers' own clients, such as their timeouts.
func (u *redisURL) readOptions(path, query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("has malformed options after the ?: remove them")
	}
	u.username = cmp.Or(u.username, trigger.Secret(options.Get("username")))
	u.password = cmp.Or(u.password, trigger.Secret(options.Get("password")))
	u.database, err = parseDatabase(cmp.Or(options.Get("db"), path, "0"))
	if err != nil {
		return errors.New("has something other than a database number after the host: write redis://host:6379/0")
	}
	return cmp.Or(
		trigger.RefuseOptions(options, "end the URL with the database's number", "database", "virtual_host"),
		trigger.RefuseOptions(options, "set redisSentinelMaster", "master_name", "sentinelMasterId"),
		trigger.RefuseOptions(options, "set redisKeyPrefix", "keyPrefix", "global_keyprefix"),
	)
}
