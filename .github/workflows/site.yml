# Builds the site, with a token that can only read. pages.yml publishes it.
name: Site

on:
  push:
    branches: [main, master]
  pull_request:
  workflow_run:  # its push of the results starts no workflow
    workflows: [GPU benchmarks]
    types: [completed]

permissions:
  contents: read

concurrency:  # so that an older build is never published after a newer one
  group: site-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # asv draws only the commits that it can see
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[site]'
      - run: gpukit site --out "$RUNNER_TEMP/site"
      - uses: actions/upload-artifact@v6
        with:
          name: site
          path: ${{ runner.temp }}/site
          retention-days: 1
