# Times each push to a pull request, sets the commit status gpukit/benchmarks, and answers /gpu-test and /gpu-bench.
#
# The two jobs that can write run the default branch's code alone. The job that runs the pull request's code can
# only read, and hands over files. Add no cache to any workflow: this one could fill it for the default branch.
name: GPU for pull requests

on:  # zizmor: ignore[dangerous-triggers] a fork's code runs only after a maintainer's comment, and cannot write
  issue_comment:
    types: [created]
  workflow_run:
    workflows: [GPU check]
    types: [completed]

permissions: {}

defaults:
  run:
    shell: bash  # named, so that a pipeline fails if any part of it does

jobs:
  authorize:
    if: >-
      github.event.workflow_run.conclusion == 'success' ||
      (github.event.issue.pull_request && startsWith(github.event.comment.body, '/gpu-'))
    runs-on: ubuntu-latest
    timeout-minutes: 70  # a rate limit can last an hour
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    outputs:
      job: ${{ steps.decide.outputs.job }}
      base: ${{ steps.decide.outputs.base }}
      head: ${{ steps.decide.outputs.head }}
      pull: ${{ steps.decide.outputs.pull }}
      check: ${{ steps.decide.outputs.check }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          persist-credentials: true  # to fetch the pull request's commits, which are never checked out here
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - id: decide
        run: gpukit github authorize
        env:
          GITHUB_TOKEN: ${{ github.token }}

  run:
    needs: authorize
    if: needs.authorize.outputs.job != ''
    runs-on: [self-hosted, gpu]
    timeout-minutes: 120
    concurrency:  # a later push makes this run worthless
      group: gpu-${{ needs.authorize.outputs.job }}-${{ needs.authorize.outputs.pull }}
      cancel-in-progress: true
    permissions:
      contents: read
    env:
      BASE: ${{ needs.authorize.outputs.base }}
      HEAD: ${{ needs.authorize.outputs.head }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          ref: ${{ needs.authorize.outputs.head }}
          fetch-depth: 0
          persist-credentials: false
      - name: Make an environment
        run: |  # zizmor: ignore[github-env] the path is fixed, and this job is there to run that code
          mkdir -p "$RUNNER_TEMP/out"
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet '.[bench,github]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - run: gpukit github probe 2>&1 | tee "$RUNNER_TEMP/out/log"
      - if: needs.authorize.outputs.job == 'test'
        run: |
          { make test PYTEST_ARGS=--require-gpu; } 2>&1 | tee -a "$RUNNER_TEMP/out/log"
      - if: needs.authorize.outputs.job == 'bench'
        run: gpukit github bench "$BASE" "$HEAD" "$RUNNER_TEMP/out" 2>&1 | tee -a "$RUNNER_TEMP/out/log"
      - name: Is the GPU still there
        run: gpukit github probe 2>&1 | tee -a "$RUNNER_TEMP/out/log"
      - if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f  # v6.0.0
        with:
          name: out
          path: ${{ runner.temp }}/out
          overwrite: true

  post:
    needs: [authorize, run]
    if: always() && needs.authorize.outputs.job != ''
    runs-on: ubuntu-latest
    timeout-minutes: 70
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    env:
      BASE: ${{ needs.authorize.outputs.base }}
      HEAD: ${{ needs.authorize.outputs.head }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: true
      - name: Fetch the commits' messages, which can accept a slowdown
        continue-on-error: true
        run: git fetch --quiet --no-tags origin "$BASE" "$HEAD"
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131  # v7.0.0
        continue-on-error: true
        with:
          name: out
          path: ${{ runner.temp }}/out  # outside the checkout, so that it replaces no code
      - run: gpukit github post "$JOB" "$BASE" "$HEAD" "$OUTCOME" "$RUNNER_TEMP/out" --pull "$PULL" --check "$CHECK"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          JOB: ${{ needs.authorize.outputs.job }}
          PULL: ${{ needs.authorize.outputs.pull }}
          CHECK: ${{ needs.authorize.outputs.check }}
          OUTCOME: ${{ needs.run.result }}
