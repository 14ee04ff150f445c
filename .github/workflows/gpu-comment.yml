# Answers /gpu-test and /gpu-bench on a pull request.
#
# The two jobs that can write run the default branch's code alone. The job that runs the pull request's code can
# only read, and hands over files. Add no cache to any workflow: this one could fill it for the default branch.
name: GPU on request

on:
  issue_comment:
    types: [created]

permissions: {}

defaults:
  run:
    shell: bash  # named, so that a pipeline fails if any part of it does

jobs:
  authorize:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/gpu-')
    runs-on: ubuntu-latest
    timeout-minutes: 70  # a rate limit can last an hour
    permissions:
      contents: read
      pull-requests: write
    outputs:
      job: ${{ steps.decide.outputs.job }}
      base: ${{ steps.decide.outputs.base }}
      head: ${{ steps.decide.outputs.head }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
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
    timeout-minutes: 60
    permissions:
      contents: read
    env:
      BASE: ${{ needs.authorize.outputs.base }}
      HEAD: ${{ needs.authorize.outputs.head }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ needs.authorize.outputs.head }}
          fetch-depth: 0
          persist-credentials: false
      - name: Make an environment
        run: |
          mkdir -p "$RUNNER_TEMP/out"
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - if: needs.authorize.outputs.job == 'test'
        run: |
          { make test PYTEST_ARGS=--require-gpu; } 2>&1 | tee "$RUNNER_TEMP/out/log"
      - if: needs.authorize.outputs.job == 'bench'
        run: |
          python -m pip install --quiet '.[bench,github]'
          gpukit github bench "$BASE" "$HEAD" "$RUNNER_TEMP/out" 2>&1 | tee "$RUNNER_TEMP/out/log"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: out
          path: ${{ runner.temp }}/out

  post:
    needs: [authorize, run]
    if: always() && needs.authorize.outputs.job != ''
    runs-on: ubuntu-latest
    timeout-minutes: 70
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: out
          path: ${{ runner.temp }}/out  # outside the checkout, so that it replaces no code
      - run: gpukit github post "$JOB" "$BASE" "$HEAD" "$OUTCOME" "$RUNNER_TEMP/out"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          JOB: ${{ needs.authorize.outputs.job }}
          BASE: ${{ needs.authorize.outputs.base }}
          HEAD: ${{ needs.authorize.outputs.head }}
          OUTCOME: ${{ needs.run.result }}
