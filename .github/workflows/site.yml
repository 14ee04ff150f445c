# Builds the site, with a token that can only read. pages.yml publishes it.
name: Site

on:  # zizmor: ignore[dangerous-triggers] it takes nothing from the other workflow, and cannot write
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
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          fetch-depth: 0  # asv draws only the commits that it can see
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[site]'
      - run: gpukit site --out "$RUNNER_TEMP/site"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f  # v6.0.0
        with:
          name: site
          path: ${{ runner.temp }}/site
          retention-days: 1
