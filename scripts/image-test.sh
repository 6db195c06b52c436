#!/usr/bin/env bash
# Builds both images with buildah and runs their binaries. Run it as root, or under buildah unshare.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "image-test: $*" >&2
	exit 1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=image-test
source scripts/buildah.sh

# In place of NVIDIA's image: the C library, and no DCGM.
libc=$(ldd /bin/true | grep -o '/[^ ]*/libc\.so[^ ]*')
copy_libraries "$work/libc" /bin/true
cp --dereference --parents --target-directory "$work/libc" "$(dirname "$libc")"/lib{resolv.so.2,dl.so.2,pthread.so.0}
pack localhost/libc "$work/libc"

# run IMAGE ARGUMENT... runs the image's entrypoint as the image's user.
run() {
	local entrypoint
	entrypoint=$(buildah inspect --type image --format '{{index .OCIv1.Config.Entrypoint 0}}' "$1")
	buildah run "$(buildah from --pull-never "$1")" -- "$entrypoint" "${@:2}"
}

# expect STATUS TEXT COMMAND...
expect() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output == *"$2"* ]] || fail "${*:3}: wanted status $1 and \"$2\", got $status and: $output"
	echo "ok: ${*:3}"
}

build --tag localhost/inferscale
expect 0 65532:65532 buildah inspect --type image --format '{{.OCIv1.Config.User}}' localhost/inferscale
# The image has no C library, so only a static binary can start.
expect 0 $version run localhost/inferscale version
expect 0 "0 errors" run localhost/inferscale check --strict - <examples/redis-worker.yaml
files=$(buildah mount "$(buildah from --pull-never localhost/inferscale)")
expect 0 "" cmp "$roots" "$files$roots"

build --tag localhost/inferscale-gpu-agent --target gpu-agent --build-arg DCGM_IMAGE=localhost/libc
expect 0 $version run localhost/inferscale-gpu-agent --version
expect 1 "libdcgm.so.4 is not installed" run localhost/inferscale-gpu-agent --http-address=127.0.0.1:0 --kubelet-socket=
