# Times each push to the main branch, and commits the results. A push by a workflow starts no other.
name: GPU benchmarks

on:
  push:
    branches: [main, master]

permissions: {}

jobs:
  time:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install gpukit
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet '.[bench,github]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - run: asv run --show-stderr 'HEAD^!'
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: results
          path: results

  record:
    needs: time
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@v7
        with:
          name: results
          path: ${{ runner.temp }}/results  # outside the checkout, so that it replaces no code
      - run: gpukit github record "$RUNNER_TEMP/results"
