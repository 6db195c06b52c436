#!/bin/sh
# Measures the targets in docs/design/performance.md, and fails at the end on a regression.
#
#   scripts/bench.sh [-cases NAME,...] [-workloads N] [-duration TIME] [-binary PATH] [-values YAML]
#
# BASELINE names the commit whose binary and chart get the same loads, for the ratios.
set -eu
cd "$(dirname "$0")/.."

baseline=$(scripts/baseline.sh)

# The case "scrape" runs this where there is no network to fetch modules from.
go test -c -o bin/pods.test ./scalers/pods
exec scripts/e2e.sh bench-scale -baseline "$baseline" "$@"
