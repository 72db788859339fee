name: Pull request benchmarks

on:
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.11"
      - run: python -m pip install "nox[uv]"
      - name: Keep the environment until its requirements change
        uses: actions/cache@v5
        with:
          path: .nox
          key: >-
            nox-${{ runner.os }}-${{ runner.arch }}-${{ steps.python.outputs.python-version }}-${{
            hashFiles('**/pyproject.toml', '**/setup.*', '**/requirements.txt', '**/constraints.txt',
            '**/noxfile*.py') }}
      - name: Restore compiled code
        uses: actions/cache/restore@v5
        with:
          path: ~/.cache/kernelgate/compiled
          key: kernelgate-compiled-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
          restore-keys: kernelgate-compiled-${{ runner.os }}-${{ runner.arch }}-
      # HEAD is the pull request merged into its target branch, so its first parent is their
      # merge base, and the two differ by the pull request alone. A merge queue may hold
      # several, and answers for all of them.
      - name: Compare with the merge base
        env:
          QUEUE_TARGET: ${{ github.event.merge_group.base_ref }}
        run: >-
          base="HEAD^1";
          [ -z "$QUEUE_TARGET" ] || base=$(git merge-base HEAD "origin/${QUEUE_TARGET#refs/heads/}");
          nox -s compare -- --against "$base" --changed --allow-new --explain
          --markdown "$GITHUB_STEP_SUMMARY"
          --json "$RUNNER_TEMP/reports/compare.json"
          --junit "$RUNNER_TEMP/reports/junit.xml"
          --html "$RUNNER_TEMP/reports/report.html"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        continue-on-error: true # the verdict stands
        with:
          name: reports
          path: ${{ runner.temp }}/reports
          overwrite: true
          retention-days: 7
