#!/usr/bin/env bash
# Runs every benchmark even if one misses its target, and fails at the end if any did.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
status=0
scripts/e2e.sh bench-scale "$@" || status=1

results=$(go test ./scalers/pods -run '^$' -bench 'BenchmarkVLLMScrape|BenchmarkThousandPods') || status=1
echo "$results"
awk '
  /^BenchmarkVLLMScrape\/inferscale/ { ours = $3 }
  /^BenchmarkVLLMScrape\/expfmt/ { theirs = $3 }
  /^BenchmarkThousandPods/ { for (i = 3; i <= NF; i++) if ($i == "cores" && $(i - 1) > cores) cores = $(i - 1) }
  END {
    fast = ours > 0 && theirs >= 3 * ours
    light = cores > 0 && cores < 1
    printf "a scrape is read %.1f times faster than by expfmt (at least 3): %s\n", ours ? theirs / ours : 0, fast ? "met" : "MISSED"
    printf "1000 pods take %.2f cores (under 1): %s\n", cores, light ? "met" : "MISSED"
    exit !(fast && light)
  }' <<<"$results" || status=1
exit $status
