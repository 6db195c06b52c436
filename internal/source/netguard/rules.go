package netguard

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	namePattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

	// Cloud metadata services that lie outside the link-local ranges: AWS and Google over IPv6,
	// and Alibaba Cloud.
	metadataServices = []netip.Addr{
		netip.MustParseAddr("fd00:ec2::254"),
		netip.MustParseAddr("fd20:ce::254"),
		netip.MustParseAddr("100.100.100.200"),
	}
)

func alwaysRefused(ip netip.Addr) bool {
	return !ip.IsValid() || ip.IsLinkLocalUnicast() || ip.IsMulticast() || ip.IsUnspecified() ||
		slices.Contains(metadataServices, ip)
}

type rules struct {
	ranges []netip.Prefix
	names  []string
}

func parseRules(entries []string) (rules, error) {
	var parsed rules
	for _, entry := range entries {
		entry = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(entry), "."))
		if entry == "" {
			continue
		}
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			parsed.ranges = append(parsed.ranges, prefix)
		} else if ip, err := netip.ParseAddr(entry); err == nil {
			parsed.ranges = append(parsed.ranges, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		} else if namePattern.MatchString(entry) {
			parsed.names = append(parsed.names, entry)
		} else {
			return rules{}, fmt.Errorf("--allow-hosts: cannot read %q: write an address, a range such as 10.0.0.0/8, "+
				"a name or *.suffix, with no port", entry)
		}
	}
	// Such a list comes from variables that were not set, and must not allow everything.
	if len(entries) > 0 && len(parsed.ranges)+len(parsed.names) == 0 {
		return rules{}, errors.New("--allow-hosts lists only blanks: name a host, or leave the flag out to allow all")
	}
	return parsed, nil
}

func (r rules) allow(host string, ip netip.Addr) bool {
	if len(r.ranges)+len(r.names) == 0 {
		return true
	}
	return slices.ContainsFunc(r.ranges, func(prefix netip.Prefix) bool { return prefix.Contains(ip) }) ||
		slices.ContainsFunc(r.names, func(name string) bool {
			suffix, wildcard := strings.CutPrefix(name, "*")
			return name == host || wildcard && strings.HasSuffix(host, suffix)
		})
}
