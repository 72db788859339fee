name: Nightly benchmarks
on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      accept: { type: boolean, description: Accept today's speed }
permissions:
  contents: write  # for the branch kernelgate-history
concurrency: ${{ github.workflow }}
jobs:
  night:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./path/to/kernelgate  # or OWNER/REPOSITORY@COMMIT
        with:
          mode: nightly
          accept: ${{ inputs.accept }}
          python-version: "3.11"
