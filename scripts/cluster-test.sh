#!/usr/bin/env bash
# Runs the tests of test/cluster on a sealed node that it starts, or on the cluster of $CLUSTER_KUBECONFIG.
#
#   scripts/cluster-test.sh [-test.run REGEXP]
#
# CONTRIBUTING.md says what each needs.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}
kubeconfig=${CLUSTER_KUBECONFIG:-}
if [ -n "$kubeconfig" ]; then
	kubeconfig=$(realpath -e "$kubeconfig")
	: "${CLUSTER_NODE_EXEC:?must be a command that runs its arguments on the node, such as: docker exec -i NODE}"
else
	scripts/fetch-programs.sh node
fi
scripts/fetch-programs.sh conda keda
cache=$(cd "$cache" && pwd)
keda_version=$(go list -C tools/keda -m -f '{{.Version}}' github.com/kedacore/keda/v2)

work=$(mktemp -d "${TMPDIR:-/tmp}/inferscale-cluster.XXXXXX")
tests=
clean_up() {
	local status=$?
	if [ -n "$tests" ] && kill "$tests" 2>/dev/null; then
		wait "$tests" || true
	fi
	if [ $status = 0 ] || [ ! -d "$work/logs" ]; then
		rm -rf "$work"
	else
		find "$work" -mindepth 1 -maxdepth 1 ! -name logs -exec rm -rf --one-file-system {} +
		echo "The logs are in $work/logs" >&2
	fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

test/cluster/images.sh "$work" "$cache/keda-$keda_version"
go test -c -tags cluster -ldflags='-s -w' -o "$work/bin/cluster.test" ./test/cluster

# KEDA is installed from its own manifests.
cp -r --no-preserve=mode "$(go list -C tools/keda -m -f '{{.Dir}}' github.com/kedacore/keda/v2)/config" "$work/keda"
cp test/cluster/testdata/keda.yaml "$work/keda/default/kustomization.yaml"

# The tests run in the background, where a signal to this script does not have to wait for them.
flags=(-test.v -test.parallel 32 -test.timeout 30m "$@")
if [ -n "$kubeconfig" ]; then
	cd test/cluster
	PATH=$work/bin:$cache/conda/bin:$PATH cluster.test \
		-kubeconfig "$kubeconfig" -node-exec "$CLUSTER_NODE_EXEC" -work "$work" "${flags[@]}" &
else
	test/cluster/node/run.sh "$cache" "$work" cluster.test \
		-kubeconfig /work/kubeconfig -node-exec env -work /work "${flags[@]}" &
fi
tests=$!
wait $tests
