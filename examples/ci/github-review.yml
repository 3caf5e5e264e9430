# Reviews a pull request, from a fork too, once a maintainer labels it "review". Copy it to .github/workflows/.
# This job holds your key, so no step of it may install, build or run anything from pr/.
name: Review
on:
  pull_request_target:
    types: [labeled]

permissions:
  contents: read

jobs:
  review:
    if: github.event.label.name == 'review'
    runs-on: ubuntu-26.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with: { path: ours, persist-credentials: false }
      - uses: actions/checkout@v7
        with:
          path: pr
          ref: ${{ github.event.pull_request.head.sha }}
          # The action refuses a fork's code here without this. It is safe only because nothing in pr/ runs outside a sandbox.
          allow-unsafe-pr-checkout: true
          fetch-depth: 0
          persist-credentials: false
      - name: Mark where the pull request starts
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: git -C pr branch --force review-base "$BASE"

      - uses: your-org/cordon@main # your copy of Cordon, best pinned to a commit
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          working-directory: pr
          file: ../ours/review.yaml
          args: --read-only --no-hooks --model sonnet
          max-usd: 5
          timeout: 15m
