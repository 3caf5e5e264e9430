import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { joinVerify } from "../../core/policy/narrow.js";
import { continuesAfterCheck, pipefailStatus, stopAtFailedLine } from "../../core/policy/shell/statements.js";

const statusOf = (script, ...flags) => spawnSync("bash", [...flags, "-c", script]).status;

test.each([
  ["false | cat; true", 1, 0],
  ["false | cat; true | cat", 1, 0],
  ["true | cat; false | cat", 1, 1],
  ["false | cat; true && true | cat", 1, 0],
  ["false | cat && true", 1, 0],
  ["false | cat && true | cat", 1, 0],
  ["(false | cat)", 1, 0],
  ["set -e; false | cat; true", 1, 0],
  ["f() { false | cat; }; f", 1, 1],
])("%s has the status that pipefail gives it", (command, failedStage, lastFailedStage) => {
  expect(pipefailStatus(command, { exit: 0, failedStage, lastFailedStage })).toBe(statusOf(command, "-o", "pipefail"));
});

test.each([
  ["false\ntrue", 1],
  ["(exit 3) && true\necho finished", 3],
  ["! true\n\n# a comment\ntrue", 1],
  ["false # why\ntrue", 1],
  ["cat <<END\nfalse\nEND\ntrue", 0],
  ["grep -q x <<END\ny\nEND\ntrue", 1],
  ["for n in 1 2; do\n  false\n  true\ndone", 1],
  ["false\ntest $? = 1\ntrue", 0],
  ["false; status=$?; true; exit $status", 1],
  ["false || true\ntrue", 0],
  ["true &&\n  true\nif false; then\n  false\nfi", 0],
  ["sleep 0 &\nwait", 0],
  [joinVerify("false\ntrue", "true"), 1],
  [joinVerify("true", "false\ntrue"), 1],
])("the verify %j exits with %i", (script, status) => expect(statusOf(stopAtFailedLine(script))).toBe(status));

test.each([
  ["npm test", false],
  ["npm test 2>&1 | tail -5", false],
  ["cd api && echo x > a.js && npm test", false],
  ["mkdir -p a; cat > a/b <<END\nnpm test\nEND\nmv a c", false],
  ["npm test && npm run format", true],
  ["grep -q good a.txt && echo broken > a.txt", true],
  ["(npm test | tail); sed -i s/a/b/ a.js", true],
  ["sed -i s/a/b/ a.js && npm test && git add -A && git commit -m Fix", false],
  ["npm test && git log > a.js", true],
])("%j goes on after a check: %s", (command, expected) => expect(continuesAfterCheck(command)).toBe(expected));
