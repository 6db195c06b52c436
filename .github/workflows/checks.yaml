name: checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      # .ci/run installs Debian's packages.
      image: golang:1.26-bookworm
      # The end-to-end tests make namespaces, and the image test runs buildah.
      options: --privileged
    steps:
      - uses: actions/checkout@v7
        with:
          # The upgrade test builds the last release from its commit.
          fetch-depth: 0
      - name: Trust the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Keep KEDA's build and the fetched programs
        uses: actions/cache@v6
        with:
          path: ~/.cache/inferscale
          key: programs-${{ hashFiles('scripts/fetch-programs.sh', 'tools/**/go.sum') }}
      - run: .ci/run
        env:
          SKIP_CLUSTER_TEST: its sealed node needs cgroup v1, and GitHub's runners have v2
