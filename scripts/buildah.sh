# shellcheck shell=bash disable=SC2154
# Functions that make images with buildah. Source this from the checkout's root, with $work set to a
# scratch folder and $version to what the binaries should report.
#
# Nothing is pulled: the base images are made here, and the build mounts this machine's toolchain
# and Go caches at their own paths, which keeps the build cache valid.

if ! command -v buildah >/dev/null; then
	echo "buildah is not installed" >&2
	exit 1
fi
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs "$@"; }

roots=/etc/ssl/certs/ca-certificates.crt

# pack NAME DIRECTORY [CONFIG...] makes an image of a directory.
pack() {
	local container
	container=$(buildah from scratch)
	buildah copy --quiet "$container" "$2" / >/dev/null
	buildah config "${@:3}" "$container"
	buildah commit --quiet --rm "$container" "$1" >/dev/null
}

# copy_libraries DIRECTORY PROGRAM... copies the shared libraries that the programs load.
copy_libraries() {
	mkdir -p "$1"
	ldd "${@:2}" | grep -oP '/\S+(?= \(0x)' | sort -u | xargs cp --dereference --parents --target-directory "$1"
}

# build OPTION... builds the project's Dockerfile.
build() {
	local goroot modules cache directory
	goroot=$(go env GOROOT)
	modules=$(go env GOMODCACHE)
	cache=$(go env GOCACHE)
	local mounts=(--volume /usr:/usr:ro --volume "$goroot:$goroot:ro" --volume "$modules:$modules" --volume "$cache:$cache")

	mkdir -p "$work/go/tmp" "$work/go/etc/ssl/certs"
	cp "$roots" "$work/go$roots"
	for directory in /bin /lib /lib64; do
		if [ -L $directory ]; then
			cp -P --remove-destination $directory "$work/go"
		elif [ -d $directory ]; then
			mounts+=(--volume "$directory:$directory:ro")
		fi
	done
	pack localhost/go "$work/go" --env "PATH=$goroot/bin:/usr/bin:/bin" --env "GOMODCACHE=$modules" --env "GOCACHE=$cache" \
		--env GOPROXY=off --env GOTOOLCHAIN=local

	go mod download
	buildah build --quiet --pull-never --platform "linux/$(go env GOARCH)" "${mounts[@]}" \
		--build-arg GO_IMAGE=localhost/go --build-arg "VERSION=$version" "$@" . >/dev/null
}
