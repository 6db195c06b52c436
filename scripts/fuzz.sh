#!/usr/bin/env bash
# go test fuzzes one target at a time.
set -euo pipefail
cd "$(dirname "$0")/.."
git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=: read -r file declaration; do
  target=${declaration#func }
  echo "== $target"
  go test "./$(dirname "$file")" -run '^$' -fuzz "^$target\$" -fuzztime "${FUZZTIME:-10s}" -fuzzminimizetime 1x </dev/null | tail -n 20
done
