# Publishes what site.yml built to the branch gh-pages: the default branch's at the top, and a pull request's in
# review/pr-N. It also removes the previews of closed pull requests. It runs only the default branch's code; a build is
# just files to it.
name: Pages

on:  # zizmor: ignore[dangerous-triggers] it runs none of the build's code
  workflow_run:
    workflows: [Site]
    types: [completed]

permissions: {}

jobs:
  publish:
    if: github.event.workflow_run.conclusion == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 70  # a rate limit can last an hour
    permissions:
      actions: read
      contents: write
      pages: write  # to ask for a build
      pull-requests: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8  # v5.0.0
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: true  # to push
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c  # v6.0.0
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131  # v7.0.0
        with:
          name: site
          path: ${{ runner.temp }}/site  # outside the checkout, so that it replaces no code
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - run: gpukit github publish "$RUNNER_TEMP/site"
        env:
          GITHUB_TOKEN: ${{ github.token }}
