# Programs that are slow to fetch or build are kept outside the checkout.
export INFERSCALE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inferscale
TOOLS := $(INFERSCALE_CACHE)/tools-$(shell cksum < tools/go.sum | cut -d' ' -f1)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# CI must not lose the race detector unnoticed.
RACE = $(if $(CI)$(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race)

.DEFAULT_GOAL := help
.PHONY: help build demo test test-all test-new e2e cluster-test image-test fuzz lint generate check-generated dist bench bench-wake bench-brokers bench-celery bench-vllm bench-sizing

help: ## List these targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

build: ## Build bin/inferscale
	CGO_ENABLED=0 go build -ldflags '-X main.version=$(VERSION)' -o bin/inferscale ./cmd/inferscale

demo: ## Watch a simulated workload wake, scale and sleep (about a minute)
	@go run ./examples/demo

test: ## Run the quick tests, which need no other program
	go test -short ./...

test-all: ## Run them with the race detector, and those on real servers too
	@if command -v redis-server >/dev/null; then echo "Testing on $$(redis-server --version | cut -d' ' -f1-3)"; \
	else echo "redis-server is not installed: testing on the embedded Redis, and skipping what needs a real one"; fi
	$(if $(RACE),,@echo "There is no C compiler, which the race detector needs: testing without it")
	go test $(RACE) -timeout 30m ./...

# The parallel tests mostly sleep, so more of them can run than there are cores.
test-new: export INFERSCALE_TEST_VERSIONS = new
test-new: ## Test the queue sources on Valkey, and on newer Celery and RQ than the system's
	go test -timeout 10m -parallel 8 ./scalers/redis
	go test -timeout 10m -parallel 8 ./scalers/rabbitmq -run '^TestRealCelery'

e2e: ## Test under real KEDA on a real control plane
	scripts/e2e.sh

cluster-test: ## Test the chart and an example on a real kubelet, through edits, restarts and faults
	scripts/cluster-test.sh

image-test: ## Build the container images with buildah and run their binaries
	scripts/image-test.sh

fuzz: ## Fuzz each parser for FUZZTIME (10s)
	scripts/fuzz.sh

lint: $(TOOLS)/golangci-lint $(TOOLS)/buf ## Run golangci-lint and buf lint
	$(TOOLS)/golangci-lint run
	$(TOOLS)/buf lint proto

generate: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc ## Regenerate the protobuf code and the key reference
	cd proto && PATH="$(TOOLS):$$PATH" buf generate
	go test ./internal/trigger -run TestReferencePage -update

check-generated: generate ## Fail if generated files are out of date
	@test -z "$$(git status --porcelain -- proto docs/reference/trigger-keys.md)" || \
		{ git status --short -- proto docs/reference/trigger-keys.md; echo "Run make generate and commit the result."; exit 1; }

dist: ## Build release archives and the packaged chart in dist/
	VERSION=$(VERSION) scripts/dist.sh

bench: ## Measure CPU, memory, restarts and isolation on a real API server, beside the last release
	scripts/bench.sh
	scripts/e2e.sh bench-sleepers

bench-wake: ## Measure the time to wake, beside KEDA's redis trigger
	scripts/e2e.sh bench-wake

bench-brokers: ## Measure wakes from RabbitMQ and from KEDA's triggers, and what a read through KEDA costs
	scripts/e2e.sh bench-brokers

bench-celery: ## Scale real Celery on mixed jobs, beside KEDA's redis trigger (15 minutes)
	scripts/e2e.sh bench-celery

bench-vllm: ## Scale real vLLM on a GPU that sleeps, beside KEDA and fixed fleets (35 minutes)
	scripts/e2e.sh bench-vllm

bench-sizing: ## Replay the sizing scenarios under INFERSCALE_TESTDATA
	go run ./test/bench/sizing
	go run ./test/bench/engines

$(TOOLS)/%:
	cd tools && go build -gcflags='all=-dwarf=false' -ldflags='-s -w' -o $@ $$(go list tool | grep '/$*$$')
