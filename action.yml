name: kernelgate
description: Compare a pull request's benchmarks with its target's, and fail on a regression.

inputs:
  python-version:
    description: The Python to measure in.
    default: "3.13"
  install:
    description: Arguments of `uv pip install` that give the project and what its benchmarks need.
    default: "-e ."
  python:
    description: An interpreter that you have prepared. It replaces `python-version` and `install`.
    default: ""
  working-directory:
    description: The project's folder.
    default: "."
  against:
    description: The revision to compare with, in place of the pull request's target.
    default: ""
  args:
    description: More arguments of `kernelgate compare`.
    default: ""
  comment:
    description: With `false`, the report goes only to the job summary.
    default: "true"
  token:
    description: Writes the comment. No step that runs the project's code is given it.
    default: ${{ github.token }}

outputs:
  outcome:
    description: pass, regression, error or inconclusive.
    value: ${{ steps.publish.outputs.outcome }}
  reports:
    description: The folder of compare.json, report.md, junit.xml and report.html.
    value: ${{ steps.prepare.outputs.reports }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      id: tool-python
      with:
        python-version: "3.13"
        update-environment: false
    - uses: actions/setup-python@v6
      id: project-python
      if: inputs.python == ''
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    # Restoring and saving are apart, because actions/cache saves nothing after a red gate.
    - name: Restore downloaded packages
      uses: actions/cache/restore@v5
      id: packages
      with:
        path: ${{ runner.temp }}/kernelgate-packages
        key: >-
          kernelgate-packages-${{ runner.os }}-${{ runner.arch }}-${{ inputs.python-version }}-${{
          hashFiles('**/pyproject.toml', '**/setup.*', '**/*requirements*.txt', '**/requirements/*',
          '.github/workflows/*') }}
        restore-keys: kernelgate-packages-${{ runner.os }}-${{ runner.arch }}-
    - name: Install kernelgate
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        TOOL_PYTHON: ${{ steps.tool-python.outputs.python-path }}
        UV_CACHE_DIR: ${{ runner.temp }}/kernelgate-packages
      run: |
        tool="$RUNNER_TEMP/kernelgate"
        "$TOOL_PYTHON" -m venv "$tool"
        "$tool/bin/python" -m pip install --quiet --constraint constraints.txt uv
        "$tool/bin/uv" pip install --quiet --python "$tool/bin/python" \
          --constraint constraints.txt --reinstall-package kernelgate .
    # With -I, none of the project's modules can stand in for one that kernelgate imports.
    - name: Prepare the reports
      id: prepare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
      run: |
        "$RUNNER_TEMP/kernelgate/bin/python" -I -m kernelgate.cli.action prepare
    - name: Compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE_PYTHON: ${{ steps.project-python.outputs.python-path }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
        INPUT_PYTHON: ${{ inputs.python }}
        UV_CACHE_DIR: ${{ runner.temp }}/kernelgate-packages
      run: |
        "$RUNNER_TEMP/kernelgate/bin/python" -I -m kernelgate.cli.action compare
    - name: Publish the report
      id: publish
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        "$RUNNER_TEMP/kernelgate/bin/python" -I -m kernelgate.cli.action publish
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      with:
        name: ${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.reports }}
        overwrite: true
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' && steps.packages.outputs.cache-hit != 'true' }}
      with:
        path: ${{ runner.temp }}/kernelgate-packages
        key: ${{ steps.packages.outputs.cache-primary-key }}
