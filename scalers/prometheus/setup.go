package prometheus

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// maxWindowsInRange is how many latency windows a query may look back over before steps pile up.
const maxWindowsInRange = 2

// These match a query that has been through operatorsOf. A PromQL parser would refuse MetricsQL.
var (
	textPattern = regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|` + "`[^`]*`|#.*")
	// constantPattern matches "or vector(0)" in its usual spellings, and MetricsQL's "default 0".
	constantPattern = regexp.MustCompile(
		`\b(or|default)\b\s*((on|ignoring)\s*\([^)]*\))?[\s(]*(vector\s*\(\s*\+?[\d.]|absent\s*\(|[\d.]+\s*(\)|$))`)
	// guardPattern matches a clause that keeps the result only while the exporter is up.
	guardPattern = regexp.MustCompile(`\band\b.*\b(\w+_)?up\b`)
	ratePattern  = regexp.MustCompile(`\b(i?rate|increase|i?delta)\s*\(`)
	rangePattern = regexp.MustCompile(`\[\s*(\w+)`)
)

func (s *settings) Needs(config *trigger.Config) setup.Needs {
	needs := setup.Needs{Traps: s.constantTraps(), DeviceMemory: strings.Contains(s.MemoryQuery, "DCGM_FI_DEV_FB_")}
	server, err := url.Parse(string(s.URL))
	if err == nil {
		needs.Destinations = []setup.Destination{{Key: "prometheusURL", Host: strings.ToLower(server.Hostname())}}
	}
	if ratePattern.MatchString(operatorsOf(s.CompletedQuery)) {
		needs.Traps = append(needs.Traps, setup.Trap{
			Rule: "bad-query", Key: "completedQuery",
			Problem:     "completedQuery gives a rate, not a counter",
			Consequence: "Only its rises count as finished work, so jobs look far longer than they are.",
			Fix:         "Query the counter itself, as in sum(jobs_done_total).",
		})
	}
	lookback := rangeOf(s.LatencyQuery)
	if !config.Learned() && lookback > maxWindowsInRange*config.Latency.Window {
		needs.Traps = append(needs.Traps, setup.Trap{
			Rule: "bad-query", Key: "latencyQuery",
			Problem:     "latencyQuery looks back much further than latencyWindow",
			Consequence: "Each step is judged on requests from before it.",
			Fix:         fmt.Sprintf("Shorten the range, or set latencyWindow: %.0fs.", lookback.Seconds()),
		})
	}
	return needs
}

func (s *settings) constantTraps() []setup.Trap {
	var traps []setup.Trap
	for _, query := range []struct{ key, text, readsAs string }{
		{"queueQuery", s.QueueQuery, "an empty queue"},
		{"runningQuery", s.RunningQuery, "no running work"},
		{"completedQuery", s.CompletedQuery, "jobs that never end"},
		{"latencyQuery", s.LatencyQuery, "fast requests"},
		{"gpuMemoryQuery", s.MemoryQuery, "free memory"},
	} {
		if fallsBackOnConstant(query.text) {
			traps = append(traps, setup.Trap{
				Rule: "hidden-outage", Key: query.key,
				Problem:     query.key + " falls back on a constant, as with or vector(0)",
				Consequence: "A dead exporter or a missing metric reads as " + query.readsAs + ".",
				Fix:         "Remove the fallback. inferscale holds the fleet while a result is empty.",
			})
		}
	}
	return traps
}

// fallsBackOnConstant is false if a guard follows the last constant.
func fallsBackOnConstant(query string) bool {
	parts := constantPattern.Split(operatorsOf(query), -1)
	return len(parts) > 1 && !guardPattern.MatchString(parts[len(parts)-1])
}

// operatorsOf returns a query on one line, in lower case, without its strings and comments.
func operatorsOf(query string) string {
	words := strings.Fields(textPattern.ReplaceAllString(query, " "))
	return strings.ToLower(strings.Join(words, " "))
}

// rangeOf returns a query's first range, or zero.
func rangeOf(query string) time.Duration {
	match := rangePattern.FindStringSubmatch(operatorsOf(query))
	if match == nil {
		return 0
	}
	lookback, _ := model.ParseDuration(match[1])
	return time.Duration(lookback)
}
