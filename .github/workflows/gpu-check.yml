# Tells gpu-comment.yml of each push to a pull request, and of a new target branch. That workflow does the work, since
# it runs as the default branch has it, so no pull request can change its own check.
name: GPU check

on:
  pull_request:
    types: [opened, synchronize, reopened, edited]

permissions: {}

jobs:
  request:
    if: github.event.action != 'edited' || github.event.changes.base
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - run: echo "The verdict will be the commit status gpukit/benchmarks."
