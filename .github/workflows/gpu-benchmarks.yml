# Times each push to the main branch, commits the results, and reports in an issue what has got slower. A push by a
# workflow starts no other.
name: GPU benchmarks

on:
  push:
    branches: [main, master]

permissions: {}

jobs:
  time:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install gpukit
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet '.[bench,github]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - id: probe
        run: gpukit github probe
      - run: asv run --show-stderr 'HEAD^!'
        timeout-minutes: 60
      - if: ${{ !cancelled() && steps.probe.outcome == 'success' }}
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f  # v6.0.0
        with:
          name: results
          path: results
          overwrite: true
      - name: Is the GPU still there
        id: again
        if: ${{ !cancelled() && steps.probe.outcome == 'success' }}
        run: gpukit github probe
      - if: ${{ !cancelled() && steps.again.outcome == 'success' }}
        run: gpukit github confirm "$RUNNER_TEMP/alarms"
        timeout-minutes: 100
      - if: ${{ !cancelled() && steps.again.outcome == 'success' }}
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f  # v6.0.0
        with:
          name: alarms
          path: ${{ runner.temp }}/alarms
          overwrite: true

  record:
    needs: time
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          persist-credentials: true  # to push
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131  # v7.0.0
        with:
          name: results
          path: ${{ runner.temp }}/results  # outside the checkout, so that it replaces no code
      - run: gpukit github record "$RUNNER_TEMP/results"

  alarm:
    needs: time
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 70  # a rate limit can last an hour
    permissions:
      contents: read
      issues: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131  # v7.0.0
        with:
          name: alarms
          path: ${{ runner.temp }}/alarms
      - run: gpukit github alarm "$RUNNER_TEMP/alarms"
        env:
          GITHUB_TOKEN: ${{ github.token }}
