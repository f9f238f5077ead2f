name: release
on:
  push:
    tags: ["v*"]
permissions: {contents: write, packages: write}
env:
  GH_TOKEN: ${{ github.token }}
jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.arch }}
          make image BUILDER=docker "IMAGE=$image"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"
          tar -czf nhiguard-linux-${{ matrix.arch }}.tar.gz LICENSE -C target/release nhiguard kubectl-nhi
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.arch }}", path: "*.tar.gz"}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - name: Publish the image, the chart and the binaries
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version-amd64" "$repository:$version-arm64"
          sed -i "s|localhost/nhiguard|$repository|" charts/nhiguard/values.yaml
          helm package charts/nhiguard --version "$version" --app-version "$version"
          helm push "nhiguard-$version.tgz" "oci://$repository/charts"
          sha256sum ./*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" ./*.tar.gz ./*.tgz SHA256SUMS --generate-notes
