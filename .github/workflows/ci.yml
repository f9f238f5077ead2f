name: ci
on: [push, pull_request]
permissions: {contents: read}
jobs:
  ci:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run
