import { expect, test } from "vitest";
import { findingsOf, kindOfFile, unchangedNote } from "../../orchestrator/run/view/findings.js";

const names = (count) => Array.from({ length: count }, (_, n) => `test ${n}`);
const testsOf = (more = {}) => ({
  before: 9,
  after: 9,
  stillPass: 9,
  fixed: [],
  broken: [],
  gone: [],
  added: [],
  ...more,
});
const proofOf = (more = {}) => ({
  ...{ command: "npm test", checksChanged: [], base: { exit: 0 }, oldChecksOnNewCode: null, newChecksOnOldCode: null },
  ...{ plantedFault: null, unnoticed: [], tests: testsOf(), doubts: [], review: null, ...more },
});
const red = { base: { exit: 1 } };
const edited = (exit, failed) => ({ checksChanged: ["a.test.js"], newChecksOnOldCode: { exit, failed } });

test.each([
  [{}, "9 tests still pass, no check was edited."],
  [
    { ...red, tests: testsOf({ fixed: names(3), stillPass: 412 }) },
    "3 tests went from failing to passing, 412 still pass, no check was edited.",
  ],
  [
    { ...red, tests: testsOf({ fixed: names(1000), stillPass: 1 }) },
    "At least 1000 tests went from failing to passing, 1 still passes, no check was edited.",
  ],
  [red, "The check went from failing to passing, 9 tests still pass, no check was edited."],
  [{ tests: testsOf({ after: 0, stillPass: 0 }) }, "No test ran, no check was edited."],
  [
    { ...edited(1, 2), oldChecksOnNewCode: { exit: 0 }, tests: testsOf({ added: names(2) }) },
    "9 tests still pass, the 2 new tests fail without the change, 1 check file changed and the old checks pass too.",
  ],
  [
    { ...edited(1, 1), tests: testsOf({ added: names(3) }) },
    "9 tests still pass, 1 of the 3 new tests fails without the change, 1 check file changed.",
  ],
  [
    { ...edited(0), tests: testsOf({ added: names(1) }) },
    "9 tests still pass, the new test also passes without the change, 1 check file changed.",
  ],
  [edited(1), "9 tests still pass, the changed checks fail without the change, 1 check file changed."],
  [
    { ...red, ...edited(1), oldChecksOnNewCode: { exit: 1 }, tests: testsOf({ gone: names(1), stillPass: 8 }) },
    "The check went from failing to passing, 8 tests still pass, 1 no longer runs, 1 check file changed and the old checks fail.",
  ],
])("the main sentence %#", (more, text) => {
  expect(findingsOf(proofOf(more))).toEqual([{ state: "completed", text }]);
});

test("unknown output, doubts, the review and unnoticed files each get a line", () => {
  const review = { accept: false, reason: "It is\nbent." };
  expect(findingsOf(proofOf({ tests: null, doubts: ["A test is gone."], review, unnoticed: ["a.js"] }))).toEqual([
    { state: "unverified", text: "The check passed before and still passes, no check was edited." },
    { state: "unverified", text: expect.stringContaining("unknown") },
    { state: "unverified", text: "Doubt: A test is gone." },
    { state: "failed", text: "The reviewer refused the change: It is bent." },
    { state: "unverified", text: "No check notices a.js: it passes with that code broken." },
  ]);
});

test("a check that was tried on no other files says nothing of tests or of edits", () => {
  const proof = proofOf({ base: null, tests: null, doubts: ["It cannot be repeated."] });
  expect(findingsOf(proof).map(({ text }) => text)).toEqual([
    "Doubt: It cannot be repeated.",
    "No reviewer accepted the change.",
  ]);
  expect(kindOfFile(proof, "a.test.js")).toBeUndefined();
});

test("only a result without files is called unchanged", () => {
  expect(unchangedNote({ status: "cancelled", files: [] })).toBe("no file changed");
  expect(unchangedNote({ status: "running", files: [] })).toBe("no file changed yet");
  expect(unchangedNote({ status: "completed", files: ["a"] })).toBeUndefined();
});
