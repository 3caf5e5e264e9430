# Runs batch.yaml on request, and opens a pull request with what landed. Copy it to .github/workflows/.
name: Batch
on:
  workflow_dispatch:
    inputs:
      resume:
        description: To carry on an earlier batch, the id of its workflow run
        default: ""

permissions:
  actions: read
  contents: write
  pull-requests: write

jobs:
  batch:
    runs-on: ubuntu-26.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with: { node-version: 24 }
      - run: npm ci

      - if: inputs.resume != ''
        uses: actions/download-artifact@v8
        with:
          name: cordon
          path: ${{ runner.temp }}/earlier
          run-id: ${{ inputs.resume }}
          github-token: ${{ github.token }}

      - id: cordon
        uses: your-org/cordon@main # your copy of Cordon, best pinned to a commit
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          file: batch.yaml
          resume: ${{ inputs.resume != '' && format('{0}/earlier/archive.tar.gz', runner.temp) || '' }}
          max-usd: 50
          timeout: 50m

      - name: Open a pull request
        if: always() && steps.cordon.outputs.branch != ''
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: ${{ steps.cordon.outputs.branch }}
          TITLE: "Batch: ${{ steps.cordon.outputs.completed }} of ${{ steps.cordon.outputs.tasks }} tasks landed"
          BODY: ${{ steps.cordon.outputs.results }}/report.md
        run: |
          git push origin "$BRANCH"
          gh pr edit "$BRANCH" --title "$TITLE" --body-file "$BODY" ||
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title "$TITLE" --body-file "$BODY"
