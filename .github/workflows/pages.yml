# Publishes what site.yml built to the branch gh-pages: the default branch's at the top, and a pull request's in
# review/pr-N. It also removes the previews of closed pull requests. It runs only the default branch's code; a build is
# just files to it.
name: Pages

on:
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
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet '.[bench,github]'
      - uses: actions/download-artifact@v7
        with:
          name: site
          path: ${{ runner.temp }}/site  # outside the checkout, so that it replaces no code
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - run: gpukit github publish "$RUNNER_TEMP/site"
        env:
          GITHUB_TOKEN: ${{ github.token }}
