# yaml-language-server: $schema=../../schemas/batch.json
# A team of reviewers who can change nothing. Each finding is a claim, whose lines and quote Cordon checks.
# They review what HEAD has that the branch review-base lacks:
#   git branch --force review-base main
#   cordon batch review.yaml --read-only --markdown review.md
budget: { usd: 5 }

defaults:
  agent: reviewer
  sandbox: { write: [] }

tasks:
  - id: review
    each:
      - { topic: correctness, defects: "wrong results, unhandled failures, races and broken callers" }
      - { topic: security, defects: "injection, missing checks of authority, and secrets that leak" }
      - { topic: tests, defects: "new behaviour with no test, and tests that cannot fail" }
    description: Review for {{topic}}
    prompt: |
      Review the change that `git diff review-base...HEAD` shows, for {{topic}} alone: {{defects}}.
      Make each finding one claim that cites the file, its lines and a short exact quote.

  - id: verdict
    needs: [review]
    description: Weigh the findings
    prompt: |
      Three reviewers have read the change that `git diff review-base...HEAD` shows, and their summaries follow.
      Check what they say against the code. In your summary, say what must be fixed before it is merged.
