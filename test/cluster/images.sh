#!/usr/bin/env bash
# Writes an archive of each image that the cluster runs, under the names that the manual and the
# examples use. All but inferscale's are made of this machine's files.
#
#   test/cluster/images.sh FOLDER KEDA_FOLDER
#
# FOLDER gets images/NAME.tar, bin/inferscale out of its image, and the last release's baseline-chart/.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$1
keda=$2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=0.1.0
source scripts/buildah.sh
mkdir -p "$out/images" "$out/bin"

# save IMAGE [NAME] writes the archive of an image, under its own name or another.
save() {
	local name=${2:-$1}
	buildah push --quiet "$1" "docker-archive:$out/images/${name//[\/:]/-}.tar:$name"
}

# copy_files DIRECTORY FILE... copies files and folders to the same paths under the directory.
copy_files() {
	mkdir -p "$1"
	cp --recursive --dereference --preserve=timestamps --parents --target-directory "$@"
}

# image NAME DIRECTORY CONFIG...
image() {
	pack "$@" --env PATH=/usr/bin
	save "$1"
}

# program_image NAME PROGRAM ARGUMENTS makes an image that runs one program. ARGUMENTS is a JSON array.
program_image() {
	local files=$work/${2##*/}
	copy_files "$files" "$2"
	copy_libraries "$files" "$2"
	image "$1" "$files" --user 65534 --entrypoint "[\"$2\"]" --cmd "$3"
}

build --tag localhost/inferscale
save localhost/inferscale registry.example.com/inferscale:$version
save localhost/inferscale example.com/inferscale:$version
cp "$(buildah mount "$(buildah from --pull-never localhost/inferscale)")/inferscale" "$out/bin/"

baseline=$(scripts/baseline.sh)
cp -r "$baseline/deploy/helm/inferscale" "$out/baseline-chart"
install -D -t "$work/baseline" "$baseline/bin/inferscale"
if ldd "$baseline/bin/inferscale" >/dev/null 2>&1; then
	copy_libraries "$work/baseline" "$baseline/bin/inferscale"
fi
image registry.example.com/inferscale:baseline "$work/baseline" --user 65532 --entrypoint '["/inferscale"]'

program_image docker.io/library/redis:7 /usr/bin/redis-server '["--protected-mode", "no", "--save", ""]'
program_image localhost/prometheus:test /usr/bin/prometheus '[]'

# The first process of each pod. Like Kubernetes' own, it reaps orphans and does nothing else.
copy_files "$work/pause" /usr/bin/catatonit
image localhost/pause:test "$work/pause" --user 65535 --entrypoint '["/usr/bin/catatonit", "-P"]'

mkdir "$work/keda"
cp "$keda/operator" "$work/keda/keda"
cp "$keda/adapter" "$work/keda/keda-adapter"
image localhost/keda:test "$work/keda" --user 65532:65532

standard_library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
copy_files "$work/render" /usr/bin/{python3,test} "$standard_library" /usr/lib/python3/dist-packages
copy_libraries "$work/render" /usr/bin/{python3,test} "$standard_library"/lib-dynload/*.so
# Its links are kept, since one leads to the machine's own time zone.
mkdir "$work/render/usr/share"
cp --archive /usr/share/zoneinfo "$work/render/usr/share/"
install -d -m 1777 "$work/render/tmp"
install -D -m 644 -t "$work/render/app" test/cluster/app/*.py
install test/cluster/app/celery "$work/render/usr/bin/"
image example.com/render:1.0 "$work/render" --user 1000 --workingdir /app
