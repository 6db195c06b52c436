#!/bin/sh
# Builds the last release, and prints the folder that has its checkout and bin/inferscale.
#
# BASELINE names another commit.
set -eu
cd "$(dirname "$0")/.."

commit=$(git rev-parse --short "${BASELINE:-dad876f}^{commit}")
baseline=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}/baseline-$commit
if [ ! -x "$baseline/bin/inferscale" ]; then
	mkdir -p "$baseline"
	git archive "$commit" | tar -x -C "$baseline"
	go -C "$baseline" build -ldflags='-s -w' -o bin/inferscale ./cmd/inferscale
fi
cd "$baseline" && pwd
