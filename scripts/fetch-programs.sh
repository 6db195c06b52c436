#!/bin/sh
# Puts the pinned programs of the end-to-end tests in $INFERSCALE_CACHE, unless they are there.
#
#   scripts/fetch-programs.sh [conda] [keda]     (both by default)
#
# conda: conda/bin/{etcd,kube-apiserver,kube-controller-manager,kubectl,helm,grpcurl}
# keda:  keda-VERSION/{operator,adapter,crds}, at the version in tools/keda/go.mod
set -eu
cd "$(dirname "$0")/.."

cache=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}
packages='kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16 grpcurl=1.9.3'
keda_module=github.com/kedacore/keda/v2

conda_is_current() {
	for package in $packages; do
		ls "$cache/conda/conda-meta/${package%=*}-${package#*=}"-*.json >/dev/null 2>&1 || return 1
	done
}

fetch_conda() {
	conda_is_current && return
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH. It fetches Kubernetes, etcd and Helm from conda-forge: install it and run this again." >&2
		exit 1
	fi
	echo "Fetching $packages into $cache/conda"
	rm -rf "$cache/conda"
	# shellcheck disable=SC2086 # one argument per package
	micromamba create -y -q -p "$cache/conda" --override-channels -c conda-forge $packages
}

# Each result gets its name only when it is whole, so an interrupted run is simply repeated.
build_keda() (
	cd tools/keda
	keda=$cache/keda-$(go list -m -f '{{.Version}}' $keda_module)
	mkdir -p "$keda"
	scratch=$(mktemp -d "$keda/partial.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	if [ ! -x "$keda/operator" ] || [ ! -x "$keda/adapter" ]; then
		echo "Building KEDA into $keda (about 13 CPU-minutes, once)"
		CGO_ENABLED=0 go build -gcflags='all=-l -dwarf=false' -ldflags='-s -w' -o "$scratch/" tool
		mv "$scratch/operator" "$scratch/adapter" "$keda/"
	fi
	if [ ! -d "$keda/crds" ]; then
		go mod download $keda_module
		mkdir "$scratch/crds"
		cp "$(go list -m -f '{{.Dir}}' $keda_module)"/config/crd/bases/*.yaml "$scratch/crds/"
		mv "$scratch/crds" "$keda/"
	fi
)

[ $# -gt 0 ] || set -- conda keda
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
for what; do
	case $what in
	conda) fetch_conda ;;
	keda) build_keda ;;
	*)
		echo "usage: $0 [conda] [keda]" >&2
		exit 2
		;;
	esac
done
