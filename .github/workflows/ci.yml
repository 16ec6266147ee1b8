name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests run the last release
          persist-credentials: false
      - name: Lint and test
        run: sudo CI=true .ci/run # the embedded cluster's node needs root
