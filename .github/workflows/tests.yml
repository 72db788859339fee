name: Tests

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  nox:
    runs-on: ${{ matrix.os || 'ubuntu-latest' }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { session: lint, python: "3.11" }
          - { session: typecheck, python: "3.11" }
          - { session: tests, python: "3.11" }
          - { session: tests, python: "3.12" }
          - { session: tests, python: "3.13" }
          - { session: tests, python: "3.14" }
          - { session: tests, python: "3.11", dependencies: lowest }
          - { session: tests, python: "3.14", dependencies: newest }
          - { session: tests, python: "3.13", os: ubuntu-24.04-arm }
          - { session: tests, python: "3.13", os: macos-latest }
          - { session: frameworks, python: "3.11" }
          - { session: oracle, python: "3.11" }
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # a test looks for the baseline's source in the history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install Google Benchmark and actionlint, without which their tests skip
        if: matrix.session == 'tests' && runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes libbenchmark-dev
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: python -m pip install "nox[uv]"
      - env:
          KERNELGATE_DEPENDENCIES: ${{ matrix.dependencies }}
          SESSION: ${{ matrix.session }}
        run: nox -s "$SESSION"
