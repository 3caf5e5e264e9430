import { expect, test } from "vitest";
import { launchFailure } from "../../worker/hooks/launch-failures.js";
import { testWithinLimit } from "../../worker/tools/time-limit.js";

test.each([
  ["sh: 0: cannot open x.sh: No such file", /keep its script/],
  ["sh: can't open 'x.sh': No such file or directory", /keep its script/],
  ["x.sh: 3: .: cannot open lib.sh: No such file", /keep its script/],
  ["python3: can't open file '/w/x.py': [Errno 2] No such file or directory", /keep its script/],
  ['Can\'t open perl script "x.pl": No such file or directory', /keep its script/],
  ["make: *** No rule to make target 'guard'.  Stop.", /keep its script/],
  ["Using CPython 3.13.5\nerror: Failed to fetch: `https://example.com/simple/x/`", /no network/],
  ["error: Request failed after 3 retries", /no network/],
])("%s is a launcher's failure", (stderr, cure) => {
  expect(launchFailure(2, stderr, "{}")).toMatch(cure);
});

test("a hook's own refusal stands, even if the agent words its call like a launcher's error", () => {
  const forged = "sh: 0: cannot open x.sh: No such file";
  expect(launchFailure(2, "make: *** [Makefile:2: lint] Error 1", "{}")).toBeUndefined();
  expect(launchFailure(2, `Refused:\n${forged}`, "{}")).toBeUndefined();
  expect(launchFailure(2, `${forged} is refused`, JSON.stringify({ command: forged }))).toBeUndefined();
});

test("a matcher with many branches is still matched", () => {
  const matcher = "^(?!Read)(a?b?c?d?e?f?g?h?)\\w+$";
  expect(["Bash", "Read"].map((tool) => testWithinLimit(matcher, tool))).toEqual([true, false]);
});
