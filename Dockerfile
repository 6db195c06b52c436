ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=scratch
# The agent loads libdcgm.so.4 at run time.
ARG DCGM_IMAGE=nvidia/dcgm:4.5.2-1-ubuntu22.04

# Runs on the builder's own platform and cross-compiles.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=${TARGETARCH} \
    go build -ldflags "-s -w -X main.version=${VERSION}" -o /out/inferscale ./cmd/inferscale

# cgo needs the target's C compiler, so another platform builds under emulation.
FROM ${GO_IMAGE} AS build-gpu-agent
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
# DCGM's symbols are bound on first use: linking with -static or -z now would abort at start-up.
RUN CGO_ENABLED=1 \
    go build -ldflags "-s -w -X main.version=${VERSION}" -o /out/inferscale-gpu-agent ./cmd/inferscale-gpu-agent

FROM ${DCGM_IMAGE} AS gpu-agent
COPY --from=build-gpu-agent /out/inferscale-gpu-agent /inferscale-gpu-agent
COPY LICENSE /LICENSE
# Only root can open the kubelet's socket.
USER 0
EXPOSE 9400
ENTRYPOINT ["/inferscale-gpu-agent"]
CMD ["--http-address=:9400"]

FROM ${BASE_IMAGE} AS inferscale
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/inferscale /inferscale
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 6000 8080
ENTRYPOINT ["/inferscale"]
CMD ["serve", "--grpc-address=:6000", "--http-address=:8080"]
