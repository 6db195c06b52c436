#!/bin/sh
# Puts the pinned programs of the tests in $INFERSCALE_CACHE, unless they are there.
#
#   scripts/fetch-programs.sh [conda] [llama] [rabbitmq] [keda] [adapter] [brokers] [workers] [vllm] [node]     (all but node by default)
#
# conda: conda/bin/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kube-proxy,kubectl,helm,
#        grpcurl,actionlint}
# llama: llama/bin/{llama-server,python3}, with gguf to generate a model
# rabbitmq: rabbitmq/bin/{rabbitmq-server,rabbitmqctl,epmd}
# keda:  keda-VERSION/{operator,adapter,crds}, http-add-on-VERSION/{interceptor,crds} and LeaderWorkerSet's
#        lws-VERSION/{cmd,crds}, at the versions in tools/keda/go.mod, and Argo's rollout-crd.yaml
# adapter: prometheus-adapter-VERSION/adapter, at the version in tools/prometheus-adapter/go.mod
# brokers: brokers/{kfake,moto_server}, which stand for Kafka and SQS
# workers: python/{workers-python,valkey-server}: newer Celery, RQ and server than Debian's
# vllm: python/vllm-python, a Python with vLLM over PyTorch for CPUs (2.6 GB)
# node: coredns/bin/coredns, and Debian's containerd/usr/bin/{containerd,ctr}
set -eu
cd "$(dirname "$0")/.."

cache=${INFERSCALE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferscale}
conda_packages='kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16 grpcurl=1.9.3'
conda_packages="$conda_packages actionlint=1.7.12"
llama_packages='llama.cpp=9222=cpu* gguf=0.17.1'
rabbitmq_packages='rabbitmq-server=4.2.5'
moto_packages='moto=5.1.22 flask=3.1.3 flask-cors=6.0.2'
workers_packages='celery=5.6.3 kombu=5.6.2 rq=2.4.1 redis-py=6.4.0 valkey-server=9.1.0'
coredns_packages='coredns=1.8.4'
vllm_package='vllm=0.10.2'
vllm_imports='python=3.11 pytorch=2.8.0=cpu_generic* transformers=4.57 fastapi=0.116.1 openai=1.109.1 numpy=2.2
	aiohttp blake3 cachetools cbor2 cloudpickle diskcache einops filelock gguf httptools jsonschema lark msgspec
	openai-harmony partial-json-parser pillow prometheus_client protobuf psutil py-cpuinfo pybase64 pydantic
	python-json-logger python-multipart pyyaml pyzmq regex requests scipy sentencepiece setproctitle tiktoken tqdm
	uvicorn uvloop watchfiles'

# has_packages FOLDER PACKAGES
has_packages() {
	for package in $2; do
		ls "$cache/$1/conda-meta/$(echo "$package" | cut -d= -f1,2 | tr = -)"-*.json >/dev/null 2>&1 || return 1
	done
}

# fetch_packages FOLDER PACKAGES
fetch_packages() {
	has_packages "$1" "$2" && return
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH. It fetches $2 from conda-forge: install it and run this again." >&2
		exit 1
	fi
	echo "Fetching $2 into $cache/$1"
	rm -rf "${cache:?}/$1"
	# shellcheck disable=SC2086 # one argument per package
	micromamba create -y -q -p "$cache/$1" --override-channels -c conda-forge $2
}

# build_program TOOLS FOLDER PACKAGE builds a package at the version that tools/TOOLS/go.mod pins.
# Each result gets its name only when it is whole, so an interrupted run is simply repeated.
build_program() (
	program=$2/${3##*/}
	[ ! -x "$program" ] || exit 0
	echo "Building $program, which can take minutes"
	mkdir -p "$2"
	scratch=$(mktemp -d "$2/partial.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	CGO_ENABLED=0 go build -C "tools/$1" -gcflags='all=-l -dwarf=false' -ldflags='-s -w' -o "$scratch/program" "$3"
	mv "$scratch/program" "$program"
)

# build_module NAME MODULE PACKAGE... builds programs of a module in tools/keda, and copies its CRDs.
build_module() (
	module=$2
	folder=$cache/$1-$(go list -C tools/keda -m -f '{{.Version}}' "$module")
	shift 2
	for package; do
		build_program keda "$folder" "$module/$package"
	done
	[ ! -d "$folder/crds" ] || exit 0
	scratch=$(mktemp -d "$folder/partial.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	go mod download -C tools/keda "$module"
	mkdir "$scratch/crds"
	cp "$(go list -C tools/keda -m -f '{{.Dir}}' "$module")"/config/crd/bases/*.yaml "$scratch/crds/"
	mv "$scratch/crds" "$folder/"
)

build_prometheus_adapter() (
	module=sigs.k8s.io/prometheus-adapter
	version=$(go list -C tools/prometheus-adapter -m -f '{{.Version}}' "$module")
	build_program prometheus-adapter "$cache/prometheus-adapter-$version" "$module/cmd/adapter"
)

# The module is no requirement of tools/keda, since it needs an older client-go.
fetch_rollout_crd() (
	cd "$cache"
	[ ! -f rollout-crd.yaml ] || exit 0
	module=github.com/argoproj/argo-rollouts@v1.10.0
	go mod download "$module"
	cp -f "$(go env GOMODCACHE)/$module/manifests/crds/rollout-crd.yaml" rollout-crd.partial
	mv rollout-crd.partial rollout-crd.yaml
)

# Installing it would start a service, and remove Docker's own containerd.
unpack_containerd() (
	[ ! -d "$cache/containerd" ] || exit 0
	echo "Unpacking containerd into $cache/containerd"
	scratch=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
	if ! apt-get download -qq -o APT::Sandbox::User="$(id -un)" containerd; then
		echo "containerd comes from Debian: run apt-get update, and then this again." >&2
		exit 1
	fi
	dpkg --extract containerd_*.deb containerd
	mv containerd "$cache/"
)

# conda-forge's vLLM is built for CUDA, and its pins cannot be solved. Installing it by address skips the solver.
fetch_vllm() {
	# The environment's own bin holds many programs that must not come onto PATH.
	mkdir -p "$cache/python"
	ln -sf ../vllm/bin/python "$cache/python/vllm-python"
	has_packages vllm "$vllm_package" && return
	fetch_packages vllm "$vllm_imports"
	address=$(micromamba search --override-channels -c conda-forge --json "$vllm_package" |
		"$cache/vllm/bin/python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')
	micromamba install -y -q -p "$cache/vllm" "$address"
}

[ $# -gt 0 ] || set -- conda llama rabbitmq keda adapter brokers workers vllm
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
for what; do
	case $what in
	conda) fetch_packages conda "$conda_packages" ;;
	llama) fetch_packages llama "$llama_packages" ;;
	rabbitmq) fetch_packages rabbitmq "$rabbitmq_packages" ;;
	keda)
		build_module keda github.com/kedacore/keda/v2 cmd/operator cmd/adapter
		build_module http-add-on github.com/kedacore/http-add-on interceptor
		build_module lws sigs.k8s.io/lws cmd
		fetch_rollout_crd
		;;
	adapter) build_prometheus_adapter ;;
	brokers)
		fetch_packages moto "$moto_packages"
		mkdir -p "$cache/brokers"
		# The rest of moto's folder stays off PATH, since it has a Python of its own.
		ln -sf ../moto/bin/moto_server "$cache/brokers/"
		go build -C tools/kfake -buildvcs=false -trimpath -o "$cache/brokers/" .
		;;
	workers)
		fetch_packages workers "$workers_packages"
		mkdir -p "$cache/python"
		# The environment's own bin stays off PATH, where its Python would hide Debian's.
		ln -sf ../workers/bin/python "$cache/python/workers-python"
		ln -sf ../workers/bin/valkey-server "$cache/python/"
		;;
	vllm) fetch_vllm ;;
	node)
		fetch_packages coredns "$coredns_packages"
		unpack_containerd
		;;
	*)
		echo "usage: $0 [conda] [llama] [rabbitmq] [keda] [adapter] [brokers] [workers] [vllm] [node]" >&2
		exit 2
		;;
	esac
done
