name: Nightly benchmarks

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # Each shard gets a machine, and needs at least one case: [1, 2, 3] makes three.
        shard: [1, 2, 3, 4]
    env:
      KERNELGATE_DEPENDENCIES: newest
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the baseline's source is replayed from the history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install "nox[uv]"
      - name: Keep this shard's compiled code
        uses: actions/cache@v5
        with:
          path: ~/.cache/kernelgate/compiled
          key: kernelgate-shard-${{ matrix.shard }}-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
          restore-keys: kernelgate-shard-${{ matrix.shard }}-${{ runner.os }}-${{ runner.arch }}-
      - name: Compare this shard with the baseline
        continue-on-error: true # the merged whole decides, and refuses a missing shard
        env:
          SHARDS: ${{ strategy.job-total }}
        run: >-
          nox -s compare -- --shard "$SHARD/$SHARDS" --explain
          --output "$RUNNER_TEMP/shards/$SHARD.pb"
          --json "$RUNNER_TEMP/shards/$SHARD.json"
      - uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shards
          if-no-files-found: error
          overwrite: true
          retention-days: 7

  # Pull requests need every case's code, compiled by the pinned versions.
  compile:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install "nox[uv]"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/kernelgate/compiled
          key: kernelgate-compiled-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
          restore-keys: kernelgate-compiled-${{ runner.os }}-${{ runner.arch }}-
      - run: nox -s benchmarks -- --quick

  report:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: write # for the kernelgate-history branch; this job runs no benchmark
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install "nox[uv]"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/shards
      - name: Fetch the history
        run: nox -s sync -- "$RUNNER_TEMP/history"
      - name: Merge the shards, and judge the whole
        if: ${{ !cancelled() }}
        run: >-
          nox -s merge -- "$RUNNER_TEMP"/shards/*
          --record "$RUNNER_TEMP/history"
          --history "$RUNNER_TEMP/history"
          --markdown "$GITHUB_STEP_SUMMARY"
          --output "$RUNNER_TEMP/reports/results.pb"
          --json "$RUNNER_TEMP/reports/compare.json"
          --junit "$RUNNER_TEMP/reports/junit.xml"
          --html "$RUNNER_TEMP/reports/report.html"
      - name: Keep the history of the default branch
        if: >-
          !cancelled() &&
          (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
        run: nox -s sync -- "$RUNNER_TEMP/history" --push
      - name: Find since when each case has been slower
        if: ${{ !cancelled() }}
        run: >-
          nox -s history -- "$RUNNER_TEMP/history"
          --json "$RUNNER_TEMP/reports/steps.json" --html "$RUNNER_TEMP/reports/site"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: ${{ runner.temp }}/reports
          overwrite: true
