import { describe, expect, test } from "vitest";
import { checkClaim } from "../../worker/proof/evidence.js";
import { amended } from "../../worker/proof/report-tool.js";
import { reasonFor, reportProblems, reviewProblem } from "../../worker/proof/verdict.js";

const ran = (command, more) => ({ tool: "Bash", command, exit: 0, text: "", before: "now", after: "now", ...more });
const receipts = {
  r1: ran("npm test", { exit: 1, text: "1 failing", before: "old", after: "old", changedSince: ["a.js", "b.js"] }),
  r2: ran("npm test", { before: "old", after: "old", changedSince: ["b.js"] }),
  r3: ran("npm test && npm run format", { before: "old" }),
  r4: ran("sed -i s/a/b/ a.js && npm test | tail", { before: "old" }),
  r5: ran("npm test", { text: "ok\n  12   passing" }),
  r6: ran("npm start", { exit: undefined }),
  r7: ran("npm test", { undone: ["lock"] }),
};
const children = {
  done: { status: "completed", merged: true, changedSince: [] },
  overtaken: { status: "completed", merged: true, changedSince: ["a.js"] },
  apart: { status: "completed", merged: false, changedSince: [] },
  failed: { status: "failed", merged: true, changedSince: [] },
};
const record = {
  checkpoint: "now",
  strict: true,
  receipts: Object.keys(receipts),
  receipt: async (id) => receipts[id],
  file: async (path) => (path === "a.js" ? { blob: "b", text: "one\ntwo\nthree\n" } : undefined),
  child: async (id) => children[id],
};

async function judged(evidence, more) {
  const [{ verdict, reason = "" }] = (await checkClaim({ text: "", evidence: [evidence] }, { ...record, ...more }))
    .evidence;
  return `${verdict} ${reason}`;
}

describe("evidence", () => {
  test.each([
    [{ receipt: "r5", quote: "12 passing" }, /^supported/],
    [{ receipt: "[r5]" }, /^supported/],
    [{ receipt: "r1", exit: 1, past: true }, /^supported/],
    [{ receipt: "r4" }, /^supported/],
    [{ receipt: "r1" }, /^contradicted r1 exited with 1, not 0/],
    [{ receipt: "r6" }, /^contradicted r6 did not run to an end/],
    [{ receipt: "r4", quote: "12 passing" }, /^contradicted .* That of r5 does/],
    [{ receipt: "r2" }, /^stale Files have changed since r2: b.js/],
    [{ receipt: "r3" }, /^stale r3 itself changed files/],
    [{ receipt: "r7" }, /^stale .* undone: lock/],
    [{ receipt: "r9" }, /^unsupported .* from r1 to r7/],
    [{ file: "a.js", lines: [2, 3], quote: "two three" }, /^supported/],
    [{ file: "a.js", lines: [1], quote: "three" }, /^contradicted .* It starts at line 3/],
    [{ file: "a.js", lines: [1, 9] }, /^contradicted a.js has only 3 lines/],
    [{ file: "b.js" }, /^unsupported/],
    [{ task: "done" }, /^supported/],
    [{ task: "overtaken" }, /^stale Code has changed since overtaken checked it: a.js/],
    [{ task: "overtaken", past: true }, /^supported/],
    [{ task: "apart" }, /^contradicted .* not merged/],
    [{ task: "failed" }, /^contradicted failed is failed/],
    [{ task: "done", file: "a.js" }, /^unsupported/],
    [{}, /^unsupported/],
  ])("%j", async (evidence, expected) => expect(await judged(evidence)).toMatch(expected));

  test("a passing verify renews its own command and a child's work, and nothing else", async () => {
    const verified = { verified: "npm test" };
    expect(await judged({ receipt: "r2" }, verified)).toMatch(/^supported/);
    expect(await judged({ task: "overtaken" }, verified)).toMatch(/^supported/);
    expect(await judged({ receipt: "r3" }, verified)).toMatch(/^stale/);
  });

  test("without proof, neither a child nor a command's own changes go stale", async () => {
    expect(await judged({ receipt: "r3" }, { strict: false })).toMatch(/^supported/);
    expect(await judged({ task: "overtaken" }, { strict: false })).toMatch(/^supported/);
  });

  test("a claim has the verdict of its worst evidence, and is unsupported without any", async () => {
    const verdictOf = async (...evidence) => (await checkClaim({ text: "", evidence }, record)).verdict;
    expect(await verdictOf({ receipt: "r5" }, { receipt: "r2" })).toBe("stale");
    expect(await verdictOf()).toBe("unsupported");
  });
});

describe("a report", () => {
  const draft = { status: "completed", summary: "Done." };
  const work = { changedFiles: true, marked: [], withheld: [], hasVerify: false };
  const claim = (verdict, evidence) => ({ text: "It works.", verdict, evidence: [{ verdict, ...evidence }] });
  const problems = (claims, more, given = draft) =>
    reportProblems(given, claims, { ...work, ...more }).map(({ status, reason }) => `${status}: ${reason}`);

  test("stands only with supported claims, no markers and data that fits", () => {
    const supported = [claim("supported", { receipt: "r1" })];
    expect(problems(supported)).toEqual([]);
    expect(problems([], { hasVerify: true })).toEqual([]);
    expect(problems([claim("stale")])).toEqual(['unverified: The claim "It works." is stale.']);
    expect(problems(supported, { marked: ["a"] })).toEqual(["failed: Conflict markers remain in a."]);
    expect(problems(supported, { schema: { type: "string" } })).toEqual([
      "failed: The report's data does not fit its schema.",
    ]);
    expect(problems([claim("supported", { receipt: "r1", past: true })])[0]).toMatch(/^unverified: Files changed/);
    expect(problems([], { changedFiles: false }, { ...draft, summary: " " })[0]).toMatch(/without a word/);
  });

  test("says first that nothing changed, and why", () => {
    const idle = { ...work, changedFiles: false };
    expect(reasonFor(draft, [], null, idle)).toBe("No file changed. The answer cites nothing, so nothing was checked.");
    expect(reasonFor(draft, [], null, { ...idle, refusedWrites: true })).toMatch(
      /^No file changed, because every write/,
    );
  });

  test.each([
    ["no doubt and no review", [], undefined, undefined],
    ["a doubt that the reviewer accepts", ["d"], { accept: true, reason: "" }, undefined],
    ["a doubt that nobody reviews", ["d"], undefined, "unverified"],
    ["a refusal without a doubt", [], { accept: false, reason: "Half done." }, "unverified"],
    ["a reviewer without a verdict", [], "none", "unverified"],
  ])("with %s", (_, doubts, review, status) => expect(reviewProblem(doubts, review)?.status).toBe(status));

  test("can have one claim corrected and another dropped", () => {
    const claims = ["a", "b", "c"].map((text) => ({ text, evidence: [{ receipt: "r1" }] }));
    const amend = [
      { claim: 1, drop: true },
      { claim: 3, evidence: [{ receipt: "r2" }] },
    ];
    expect(amended({ amend }, { ...draft, claims })).toEqual({
      ...draft,
      claims: [claims[1], { text: "c", evidence: [{ receipt: "r2" }] }],
    });
    expect(() => amended({ amend })).toThrow("none to amend");
    expect(() => amended({ amend: [{ claim: 4 }] }, { ...draft, claims })).toThrow("no claim 4");
  });
});
