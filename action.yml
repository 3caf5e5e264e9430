name: Cordon
description: Runs a prompt, or the tasks of a batch file, in sandboxes, and lands the work on one branch that passes your tests.

inputs:
  prompt:
    description: A job in your words. If it is given, file is not used.
    default: ""
  file:
    description: The batch file, relative to working-directory.
    default: batch.yaml
  resume:
    description: The archive of an earlier run. If it is given, that run carries on, and prompt, file and args are not used.
    default: ""
  max-usd:
    description: The most that the whole run may cost.
    default: ""
  timeout:
    description: How long the run may take, such as 50m. Keep it below the job's own limit.
    default: ""
  args:
    description: More flags of cordon run or cordon batch, such as --review always or --may-change 'test/api/**'. Quotes group words, and nothing is expanded.
    default: ""
  working-directory:
    description: The checkout to work on.
    default: .
  artifact:
    description: The name under which the reports and the archive are uploaded. If it is empty, they are not.
    default: cordon

outputs:
  status:
    description: completed, failed, unverified, limit, cancelled or interrupted. It is error if no run could start.
    value: ${{ steps.collect.outputs.status }}
  branch:
    description: The local branch that holds what landed. It is empty if nothing did.
    value: ${{ steps.collect.outputs.branch }}
  run:
    description: The run's id.
    value: ${{ steps.collect.outputs.run }}
  tasks:
    description: How many tasks the batch has, or how many children the run's root started.
    value: ${{ steps.collect.outputs.tasks }}
  completed:
    description: How many of them completed and landed.
    value: ${{ steps.collect.outputs.completed }}
  failed:
    description: How many started and did not land.
    value: ${{ steps.collect.outputs.failed }}
  skipped:
    description: How many never started.
    value: ${{ steps.collect.outputs.skipped }}
  usd:
    description: What the run has cost.
    value: ${{ steps.collect.outputs.usd }}
  results:
    description: The folder of report.json, report.md, junit.xml and archive.tar.gz.
    value: ${{ steps.collect.outputs.results }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Prepare Cordon and its sandbox
      shell: bash
      run: |
        bash "$GITHUB_ACTION_PATH/assets/ci/prepare.sh"
        echo "folder=$(mktemp -d "$RUNNER_TEMP/cordon.XXXXXX")" >>"$GITHUB_OUTPUT"

    - name: Run Cordon
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CORDON_HOME: ${{ steps.prepare.outputs.folder }}
        PROMPT: ${{ inputs.prompt }}
        FILE: ${{ inputs.file }}
        RESUME: ${{ inputs.resume }}
        MAX_USD: ${{ inputs.max-usd }}
        TIMEOUT: ${{ inputs.timeout }}
        ARGS: ${{ inputs.args }}
      run: exec bash "$GITHUB_ACTION_PATH/assets/ci/run.sh"

    - id: collect
      name: Collect the results
      if: always()
      shell: bash
      env:
        CORDON_HOME: ${{ steps.prepare.outputs.folder }}
      run: node "$GITHUB_ACTION_PATH/assets/ci/collect.mjs"

    - name: Keep the reports and the archive
      if: always() && inputs.artifact != '' && steps.collect.outputs.results != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.collect.outputs.results }}
        overwrite: true
