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
        uses: actions/upload-artifact@v4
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
      - uses: actions/download-artifact@v4
        with:
          name: results
          path: results
      - name: Commit the results
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git add results
          git diff --cached --quiet && exit
          git commit --message "Record the results of $GITHUB_SHA"
          git pull --rebase origin "$GITHUB_REF"
          git push origin "HEAD:$GITHUB_REF"
