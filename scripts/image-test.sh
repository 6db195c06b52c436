#!/usr/bin/env bash
# Builds both images with buildah and runs their binaries. Run it as root, or under buildah unshare.
#
# Nothing is pulled: the base images are made here, and the build mounts this machine's toolchain
# and Go caches at their own paths, which keeps the build cache valid.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "image-test: $*" >&2
	exit 1
}
command -v buildah >/dev/null || fail "buildah is not installed"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs "$@"; }

goroot=$(go env GOROOT)
modules=$(go env GOMODCACHE)
cache=$(go env GOCACHE)
version=image-test
roots=/etc/ssl/certs/ca-certificates.crt

# base NAME DIRECTORY [CONFIG...] makes an image of a directory.
base() {
	local container
	container=$(buildah from scratch)
	buildah copy --quiet "$container" "$2" / >/dev/null
	buildah config "${@:3}" "$container"
	buildah commit --quiet --rm "$container" "localhost/$1" >/dev/null
}

mkdir -p "$work/go/tmp" "$work/go/etc/ssl/certs"
cp "$roots" "$work/go$roots"
mounts=(--volume /usr:/usr:ro --volume "$goroot:$goroot:ro" --volume "$modules:$modules" --volume "$cache:$cache")
for directory in /bin /lib /lib64; do
	if [ -L $directory ]; then
		cp -P $directory "$work/go"
	elif [ -d $directory ]; then
		mounts+=(--volume "$directory:$directory:ro")
	fi
done
base go "$work/go" --env "PATH=$goroot/bin:/usr/bin:/bin" --env "GOMODCACHE=$modules" --env "GOCACHE=$cache" \
	--env GOPROXY=off --env GOTOOLCHAIN=local

# In place of NVIDIA's image: the C library, and no DCGM.
mkdir "$work/libc"
ldd /bin/true | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$work/libc"
libc=$(ldd /bin/true | grep -o '/[^ ]*/libc\.so[^ ]*')
cp --dereference --parents --target-directory "$work/libc" "$(dirname "$libc")"/lib{resolv.so.2,dl.so.2,pthread.so.0}
base libc "$work/libc"

go mod download
build() {
	buildah build --quiet --pull-never --platform "linux/$(go env GOARCH)" "${mounts[@]}" --build-arg GO_IMAGE=localhost/go \
		--build-arg DCGM_IMAGE=localhost/libc --build-arg VERSION=$version "$@" . >/dev/null
}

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

build --tag localhost/inferscale-gpu-agent --target gpu-agent
expect 0 $version run localhost/inferscale-gpu-agent --version
expect 1 "libdcgm.so.4 is not installed" run localhost/inferscale-gpu-agent --http-address=127.0.0.1:0 --kubelet-socket=
