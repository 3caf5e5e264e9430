#!/bin/bash
# The action's main step. Its inputs arrive as variables, so the shell never reads them as code.
set -euo pipefail
cordon=$(dirname "$0")/../../dist/cordon.js

flags=()
[ -z "$MAX_USD" ] || flags+=("--max-usd=$MAX_USD")
[ -z "$TIMEOUT" ] || flags+=("--timeout=$TIMEOUT")

if [ -z "$RESUME" ]; then
  xargs --no-run-if-empty printf '%s\0' <<<"$ARGS" >"$CORDON_HOME/args"
  mapfile -d '' more <"$CORDON_HOME/args"
  # With exec, the signal of a cancelled job reaches Cordon, which then keeps the work so far.
  [ -z "$PROMPT" ] || exec node "$cordon" run "${flags[@]}" "${more[@]}" -- "$PROMPT"
  exec node "$cordon" batch "${flags[@]}" "${more[@]}" -- "$FILE"
fi

mkdir -p "$CORDON_HOME/runs"
tar --extract --gzip --no-same-owner --directory "$CORDON_HOME/runs" <"$RESUME"
run=$(ls "$CORDON_HOME/runs")
base=$(node -p 'JSON.parse(fs.readFileSync(0)).run.base.head' <"$CORDON_HOME/runs/$run/run.json")
# The branch may have moved on since, and a shallow checkout then lacks the commit that the run started from.
if ! git cat-file -e "$base^{commit}" 2>/dev/null; then
  depth=()
  [ "$(git rev-parse --is-shallow-repository)" = false ] || depth=(--depth=1)
  git fetch --quiet --no-tags "${depth[@]}" -- origin "$base"
fi
exec node "$cordon" resume "${flags[@]}" -- "$run"
