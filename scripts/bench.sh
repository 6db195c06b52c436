#!/bin/sh
# Measures the targets in docs/design/performance.md, and fails at the end on a regression.
#
#   scripts/bench.sh [-cases NAME,...] [-workloads N] [-duration TIME] [-binary PATH] [-values YAML]
#
# BASELINE names the commit whose binary and chart get the same loads, for the ratios.
set -eu
cd "$(dirname "$0")/.."

commit=$(git rev-parse --short "${BASELINE:-dad876f}^{commit}")
baseline=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}/baseline-$commit
if [ ! -x "$baseline/bin/inferscale" ]; then
	mkdir -p "$baseline"
	git archive "$commit" | tar -x -C "$baseline"
	go -C "$baseline" build -ldflags='-s -w' -o bin/inferscale ./cmd/inferscale
fi

# The case "scrape" runs this where there is no network to fetch modules from.
go test -c -o bin/pods.test ./scalers/pods
exec scripts/e2e.sh bench-scale -baseline "$(cd "$baseline" && pwd)" "$@"
