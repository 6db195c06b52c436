#!/bin/sh
# Runs the end-to-end tests, or a benchmark, on a real control plane.
#
#   scripts/e2e.sh [-test.run REGEXP]
#   scripts/e2e.sh bench-wake
#   scripts/e2e.sh bench-brokers
#   scripts/e2e.sh bench-sleepers
#   scripts/e2e.sh bench-celery [-seed N]
#   scripts/e2e.sh bench-vllm [-test.bench VLLM/SCENE]
#   scripts/e2e.sh bench-scale [FLAGS]    (through scripts/bench.sh)
set -eu
cd "$(dirname "$0")/.."

package=./test/e2e
# A benchmark that reads CPU time and memory from /proc needs that to show its PID namespace.
own_proc=
case ${1:-} in
bench-wake)
	shift
	set -- -test.run '^$' -test.bench '^BenchmarkWake$' -test.benchtime 1x "$@"
	;;
bench-brokers)
	shift
	set -- -test.run '^$' -test.bench '^Benchmark(RabbitMQ|KEDASource)' -test.benchtime 1x "$@"
	own_proc=--mount-proc
	;;
bench-sleepers)
	shift
	set -- -test.run '^$' -test.bench '^BenchmarkSleepers$' -test.benchtime 1x -hpa-period 15s "$@"
	own_proc=--mount-proc
	;;
bench-celery)
	shift
	set -- -test.run '^$' -test.bench '^BenchmarkCelery$' -test.benchtime 1x "$@"
	;;
bench-vllm)
	shift
	set -- -test.run '^$' -test.bench '^BenchmarkVLLM$' -test.benchtime 1x -test.timeout 1h -hpa-period 15s "$@"
	own_proc=--mount-proc
	;;
bench-scale)
	shift
	set -- -test.bench '^BenchmarkScale$' -test.benchtime 1x -test.v=false -test.timeout 0 "$@"
	package=./test/bench/scale
	own_proc=--mount-proc
	;;
esac

# KEDA's metrics server has one port that cannot be kept to loopback. So everything runs in a network
# namespace with no other interface, which also keeps two runs from taking each other's ports.
# The PID namespace ends every program when the tests end, however they do.
isolate="unshare --net --pid --kill-child $own_proc"
[ "$(id -u)" = 0 ] || isolate="$isolate --map-root-user"
PATH=$PATH:/usr/sbin:/sbin
if ! $isolate ip link set lo up; then
	echo "The end-to-end tests need Linux, util-linux, iproute2, and the right to run '$isolate'." >&2
	exit 1
fi

cache=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}
scripts/fetch-programs.sh
cache=$(cd "$cache" && pwd)
keda=$cache/keda-$(cd tools/keda && go list -m -f '{{.Version}}' github.com/kedacore/keda/v2)
add_on=$cache/http-add-on-$(cd tools/keda && go list -m -f '{{.Version}}' github.com/kedacore/http-add-on)
LWS_FOLDER=$cache/lws-$(cd tools/keda && go list -m -f '{{.Version}}' sigs.k8s.io/lws)
PROMETHEUS_ADAPTER=$cache/prometheus-adapter-$(cd tools/prometheus-adapter && go list -m -f '{{.Version}}' sigs.k8s.io/prometheus-adapter)/adapter
export LWS_FOLDER PROMETHEUS_ADAPTER ROLLOUT_CRD="$cache/rollout-crd.yaml"

work=$(mktemp -d "${TMPDIR:-/tmp}/inferscale-e2e.XXXXXX")
trap 'rm -f "$work/inferscale" "$work/e2e.test"; rm -rf "$work/etcd"' EXIT
trap 'exit 130' INT TERM
go build -ldflags='-s -w' -o "$work/inferscale" ./cmd/inferscale
go test -c -tags e2e -ldflags='-s -w' -o "$work/e2e.test" "$package"

cd test/e2e
programs=$work:$cache/conda/bin:$cache/brokers:$PATH:$cache/llama/bin:$cache/rabbitmq/bin:$cache/python:$add_on
if PATH=$programs $isolate sh -c 'ip link set lo up && exec "$@"' sh \
	"$work/e2e.test" -keda "$keda" -work "$work" -test.v -test.parallel 32 -test.timeout 25m "$@"; then
	rm -rf "$work"
else
	echo "The logs of every program are in $work/logs" >&2
	exit 1
fi
