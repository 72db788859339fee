name: Benchmarks
on: [pull_request, merge_group]
permissions:
  contents: read
  pull-requests: write
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./path/to/kernelgate  # or OWNER/REPOSITORY@COMMIT
        with:
          python-version: "3.11"
