import { expect, test } from "vitest";
import { mayHideFailure } from "../../core/policy/shell/hidden-failure.js";

test.each([
  ["npm test; echo done", "`;` or a line break"],
  ["npm test\nnpm run lint", "`;` or a line break"],
  ["set -e; npm test && npm run lint; ls", "`;` or a line break"],
  ["set -e; set +e; npm test; ls", "`;` or a line break"],
  ["npm test || true", "`||`"],
  ["npm test || exit 0", "`||`"],
  ["timeout 9 sh -c 'npm test || :'", "`||`"],
  ["npm test &", "`&`"],
  ["! npm test", "`!`"],
  ["echo $(npm test)", "`$(…)`"],
  ["for a in b c; do make $a; done", "A loop"],
  ["if npm test; then echo ok; fi", "A condition or loop"],
  ["find . -exec node {} \\;", "`find -exec`"],
  ["bash -c 'npm test | tail'", "A pipe in an inner shell"],
  ["set +o pipefail; npm test | tail", "`set +o pipefail`"],
  ["npm test; echo 'open", "Text that does not parse"],
])("%j may hide a failure", async (command, cause) => {
  expect(mayHideFailure(command)).toBe(`${cause} may have hidden a failure from the exit status.`);
});

test.each([
  "npm test",
  "npm test;\n",
  "npm run build && npm test 2>&1 | tail",
  "cd app; export A=1; npm test",
  "set -euo pipefail\nnpm run build\nnpm test",
  "npm run build || exit 1; npm test",
  "npm test || { echo failed; exit 1; }",
  "bash -ec 'make; make test'",
  "bash -o pipefail -c 'npm test | tail'",
  "node -e 'a(); b() || c()'",
])("%j hides none", async (command) => expect(mayHideFailure(command)).toBeUndefined());
