name: Benchmark comments for forks
on:
  workflow_run:
    workflows: [Benchmarks]
    types: [completed]
permissions:
  actions: read
  contents: read
  pull-requests: write
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6  # the default branch, never the fork's code
        with:
          persist-credentials: false
      - uses: ./path/to/kernelgate  # or OWNER/REPOSITORY@COMMIT
        with:
          mode: comment
