name: kernelgate
description: Gate a pull request's benchmarks, or each night's, and keep their history.

inputs:
  mode:
    description: compare, nightly, or comment (which answers a fork's pull request).
    default: compare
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
  anchor:
    description: For nights, the revision against which small steps add up.
    default: ""
  accept:
    description: With `true`, this night passes, and later ones are compared with it.
    default: "false"
  pages:
    description: With `true`, a night publishes the history's site on GitHub Pages.
    default: "false"
  args:
    description: More arguments of `kernelgate compare` or `kernelgate nightly`.
    default: ""
  comment:
    description: With `false`, the report goes only to the job summary.
    default: "true"
  token:
    description: Writes the comment and the history. No step that runs the project's code gets it.
    default: ${{ github.token }}

outputs:
  outcome:
    description: pass, regression, error or inconclusive.
    value: ${{ steps.publish.outputs.outcome }}
  reports:
    description: The folder of compare.json, report.md, junit.xml and report.html.
    value: ${{ steps.prepare.outputs.reports }}
  site:
    description: For nights, the folder of the history's site.
    value: ${{ steps.publish.outputs.site }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      id: tool-python
      with:
        python-version: "3.13"
        update-environment: false
    - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      id: project-python
      if: inputs.python == '' && inputs.mode != 'comment'
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    # Restoring and saving are apart, because actions/cache saves nothing after a red gate.
    - name: Restore packages and compiled code
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      id: cache
      if: inputs.mode != 'comment'
      continue-on-error: true
      with:
        path: |
          ${{ runner.temp }}/kernelgate-cache/packages
          ${{ runner.temp }}/kernelgate-cache/kernelgate/compiled
        key: kernelgate-${{ runner.os }}-${{ runner.arch }}-${{ inputs.python-version }}-${{ github.sha }}
        restore-keys: |
          kernelgate-${{ runner.os }}-${{ runner.arch }}-${{ inputs.python-version }}-
          kernelgate-${{ runner.os }}-${{ runner.arch }}-
    # Outside a hosted runner's own folders, these Pythons must be told where their library is.
    # With -I, none of the project's modules can stand in for one that kernelgate imports.
    - name: Write the launcher
      shell: bash
      env:
        PROJECT_PYTHON: ${{ steps.project-python.outputs.python-path }}
        TOOL_PYTHON: ${{ steps.tool-python.outputs.python-path }}
      run: |
        libraries="${TOOL_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        libraries="${PROJECT_PYTHON:+${PROJECT_PYTHON%/bin/*}/lib:}$libraries"
        {
          printf 'export LD_LIBRARY_PATH=%q\n' "$libraries"
          printf 'export UV_CACHE_DIR=%q\n' "$RUNNER_TEMP/kernelgate-cache/packages"
          printf 'export KERNELGATE_CACHE_DIR=%q\n' "$RUNNER_TEMP/kernelgate-cache"
          printf 'step() { %q -I -m kernelgate.action "$@"; }\n' "$RUNNER_TEMP/kernelgate/bin/python"
        } > "$RUNNER_TEMP/kernelgate.sh"
    - name: Install kernelgate
      shell: bash
      env:
        TOOL_PYTHON: ${{ steps.tool-python.outputs.python-path }}
      run: |
        source "$RUNNER_TEMP/kernelgate.sh"
        cd "$GITHUB_ACTION_PATH"
        tool="$RUNNER_TEMP/kernelgate"
        "$TOOL_PYTHON" -m venv "$tool"
        "$tool/bin/python" -m pip install --quiet --constraint constraints.txt uv
        "$tool/bin/uv" --no-config pip install --quiet --python "$tool/bin/python" \
          --constraint constraints.txt --reinstall-package kernelgate .
    - name: Prepare the reports
      id: prepare
      if: inputs.mode != 'comment'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
      run: source "$RUNNER_TEMP/kernelgate.sh" && step prepare
    - name: Fetch the old side
      id: fetch
      if: inputs.mode != 'comment'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_ANCHOR: ${{ inputs.anchor }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_NAME: ${{ steps.prepare.outputs.name }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: source "$RUNNER_TEMP/kernelgate.sh" && step fetch
    - name: Compare
      if: inputs.mode != 'comment'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ACCEPT: ${{ inputs.accept }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_ANCHOR: ${{ inputs.anchor }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE_PYTHON: ${{ steps.project-python.outputs.python-path }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_NAME: ${{ steps.prepare.outputs.name }}
        INPUT_PYTHON: ${{ inputs.python }}
      run: source "$RUNNER_TEMP/kernelgate.sh" && step compare
    - name: Publish the report
      id: publish
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_NAME: ${{ steps.prepare.outputs.name }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: source "$RUNNER_TEMP/kernelgate.sh" && step publish
    # The verdict stands if this fails, as it always does on GitHub Enterprise Server.
    - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      continue-on-error: true
      with:
        name: ${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.reports }}
        overwrite: true
        retention-days: 7
    # Every pull request can read the default branch's cache, and no other could read its own.
    - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: >-
        !cancelled() && steps.prepare.outcome == 'success' && steps.cache.outputs.cache-hit != 'true' &&
        github.event_name != 'pull_request' && github.event_name != 'merge_group'
      continue-on-error: true
      with:
        path: |
          ${{ runner.temp }}/kernelgate-cache/packages
          ${{ runner.temp }}/kernelgate-cache/kernelgate/compiled
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
      id: site
      if: ${{ !cancelled() && inputs.pages == 'true' && steps.publish.outputs.kept == 'true' }}
      with:
        path: ${{ steps.publish.outputs.site }}
    - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
      if: ${{ !cancelled() && steps.site.outcome == 'success' }}
    - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
      if: inputs.mode == 'comment'
      with:
        pattern: kernelgate-*
        path: ${{ runner.temp }}/kernelgate-artifacts
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}
    - name: Comment on the fork's pull request
      id: comment
      if: inputs.mode == 'comment'
      shell: bash
      env:
        INPUT_TOKEN: ${{ inputs.token }}
      run: source "$RUNNER_TEMP/kernelgate.sh" && step comment
