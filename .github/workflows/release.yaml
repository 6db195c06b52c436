# A tag such as v0.2.0 publishes both images, the chart and the archives. CONTRIBUTING.md has the set-up.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # Where to publish, such as registry.example.com/team.
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  publish:
    needs: checks
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          # go.mod names the oldest Go that will do, which lacks the security fixes since.
          go-version: "1.26"
          check-latest: true
      - uses: azure/setup-helm@v5
      - uses: docker/setup-buildx-action@v4

      - name: Log in
        env:
          # GitHub's own registry takes the workflow's token.
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"

      - name: Build the archives and the chart
        run: make dist VERSION="$VERSION" IMAGE="$REGISTRY/inferscale"

      - name: Publish the images
        run: |
          docker buildx build --push --build-arg VERSION="$VERSION" --platform linux/amd64,linux/arm64 \
            --tag "$REGISTRY/inferscale:$VERSION" .
          docker buildx build --push --build-arg VERSION="$VERSION" --platform linux/amd64 --target gpu-agent \
            --tag "$REGISTRY/inferscale-gpu-agent:$VERSION" .

      - name: Publish the chart
        run: helm push dist/inferscale-*.tgz "oci://$REGISTRY/charts"

      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
