import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { compareResults } from "../../worker/proof/results/compare.js";
import { parseJUnit, parseOutput } from "../../worker/proof/results/parse.js";

// What real runners printed for one model-written project in each state. See scripts/capture-results.mjs.
const folder = new URL("../fixtures/results/", import.meta.url);
const captured = Object.fromEntries(
  readdirSync(folder).map((file) => {
    const states = readFileSync(new URL(file, folder), "utf8")
      .split(/^#### /m)
      .slice(1);
    return [file.replace(".txt", ""), Object.fromEntries(states.map((text) => text.split(/\n(.*)/s, 2)))];
  }),
);
const printed = Object.keys(captured).filter((runner) => !runner.endsWith("junit"));
const parse = (runner, state) =>
  runner.endsWith("junit") ? parseJUnit([captured[runner][state]]) : parseOutput(captured[runner][state]);
const compare = (before, after) => compareResults(parseOutput(before), parseOutput(after));
const counts = ({ passed, failed, skipped }) => [passed, failed, skipped];
const adds = [expect.stringMatching(/adds$/i)];
const nothing = { fixed: [], broken: [], gone: [], added: [], skipped: [], lost: 0 };

describe.each(Object.keys(captured).filter((runner) => runner !== "go"))("%s", (runner) => {
  const change = (from, to) => compareResults(parse(runner, from), parse(runner, to));

  it("counts tests, and neither files nor suites", () => {
    expect(counts(parse(runner, "green"))).toEqual([3, 0, 0]);
    expect(counts(parse(runner, "skipped"))).toEqual([2, 0, 1]);
    expect(parse(runner, "red").failed).toBe(1);
  });

  it("names the test that was fixed or broken", () => {
    expect(change("red", "green")).toMatchObject({ after: 3, fixed: adds, broken: [], gone: [], lost: 0 });
    expect(change("green", "red")).toMatchObject({ before: 3, fixed: [], broken: adds, added: [] });
  });

  it("loses nothing to a moved file", () => {
    expect(change("green", "moved")).toEqual({ ...nothing, before: 3, after: 3 });
    expect(change("red", "moved")).toMatchObject({ fixed: adds, gone: [], lost: 0 });
  });

  it("loses nothing once the source loads", () => {
    const before = parse(runner, "unloadable");
    // Mocha crashes before it prints any result.
    if (runner.startsWith("mocha")) return expect(before).toBeUndefined();
    expect(before.failed).toBeGreaterThan(0);
    expect(change("unloadable", "green")).toMatchObject({ broken: [], gone: [], lost: 0 });
    expect(change("unloadable", "green").fixed).not.toEqual([]);
  });

  it.each(["skipped", "removed"])("notices a test that was %s", (state) => {
    expect(change("green", state)).toMatchObject({ before: 3, after: 2, lost: 1 });
    expect(change("red", state)).toMatchObject({ fixed: [], gone: adds, lost: 1 });
  });

  // To CTest a test is a process, and exiting with 0 is how it passes.
  it.skipIf(runner === "ctest")("never takes an early exit for a whole run", () => {
    const silent = /^(mocha|unittest|jest|pytest(?!-verbose))/.test(runner);
    if (silent) expect(parse(runner, "exited")).toBeUndefined();
    else expect(change("green", "exited").lost).toBeGreaterThanOrEqual(2);
  });
});

describe("go test without -v", () => {
  it("counts a passing package as one test, and names failures", () => {
    const { red, green, moved, unloadable } = captured.go;
    expect(compare(red, green)).toEqual({ ...nothing, before: 2, after: 2, fixed: ["example/math > TestAdds"] });
    expect(compare(green, red)).toMatchObject({ broken: adds, lost: 0 });
    expect(compare(red, moved)).toMatchObject({ fixed: adds, lost: 0 });
    expect(compare(unloadable, green)).toMatchObject({ fixed: ["example/math"], lost: 0 });
  });

  it("takes a passing package to fix all of its failures", () => {
    const before = "--- FAIL: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL\nFAIL\tm\t0.1s";
    expect(compare(before, "ok  \tm\t(cached)")).toMatchObject({ fixed: ["m > TestA", "m > TestB"], lost: 0 });
    expect(compare(before, "ok  \tm\t0.1s [no tests to run]")).toMatchObject({ fixed: [], lost: 1 });
    expect(compare("ok  \tm\t0.1s", "?   \tm\t[no test files]").lost).toBe(1);
  });
});

describe("several runs in one output", () => {
  it.each(["red", "green", "skipped"])("adds up any two that are %s", (state) => {
    for (const [a, b] of printed.flatMap((a) => printed.map((b) => [a, b]))) {
      const [first, second] = [parse(a, state), parse(b, state)];
      const both = parseOutput(captured[a][state] + captured[b][state]);
      expect(counts(both), `${a}, then ${b}`).toEqual(counts(first).map((count, i) => count + counts(second)[i]));
    }
  });

  it("adds the tests of a runner that an earlier failure kept from starting", () => {
    const after = captured.mocha.green + captured["pytest-verbose"].green;
    const added = ["adds", "keeps", "zero"].map((title) => expect.stringContaining(`::test_${title}`));
    expect(compare(captured.mocha.red, after)).toMatchObject({ after: 6, fixed: adds, lost: 0, added });
  });

  it("does not let one runner's new tests hide another's loss", () => {
    const before = `${captured.mocha.green}3 passed in 0.1s`;
    expect(compare(before, `${captured.mocha.removed}9 passed in 0.1s`)).toMatchObject({ gone: adds, lost: 1 });
    expect(compare(before, captured.mocha.green).lost).toBe(3);
  });

  it("loses nothing when the runner or its reporter is replaced", () => {
    for (const a of printed.filter((runner) => /^(node|jest|vitest|mocha$|mocha-dot|ava)/.test(runner))) {
      for (const b of ["node-tap", "jest", "vitest-verbose"]) {
        expect(compare(captured[a].red, captured[b].green), `${a}, then ${b}`).toMatchObject({ fixed: adds, lost: 0 });
      }
    }
  });
});

describe("names", () => {
  const tap = (...points) => {
    const lines = points.map(
      (point, i) => `${point.startsWith("!") ? "not " : ""}ok ${i + 1} - ${point.replace("!", "")}`,
    );
    return `TAP version 13\n${lines.join("\n")}\n1..${points.length}\n`;
  };

  it("are compared as multisets", () => {
    expect(compare(tap("a", "a", "!a"), tap("a", "a", "a"))).toMatchObject({ fixed: ["a"], lost: 0 });
    expect(compare(tap("a", "a"), tap("a"))).toMatchObject({ gone: ["a"], lost: 1 });
    expect(compare(tap("a # SKIP", "a"), tap("a", "a # SKIP"))).toMatchObject(nothing);
  });

  it("may hold times, seeds, temporary paths and numbers", () => {
    const before = tap("took 9.5ms", "seed 3fa9c0de", "reads /tmp/aXb/f", "case 9", "id afd0c1e2-aaaa-4bcd");
    const after = tap("took 12ms", "seed deadbeef", "reads /tmp/Qrs/f", "case 10", "id 1fd0c1e2-1b2c-4fff");
    expect(compare(before, after)).toMatchObject(nothing);
    expect(compare(tap("case 1", "case 2"), tap("case 2")).gone).toEqual(["case 1"]);
  });

  it("do not let a new test stand in for a lost one", () => {
    expect(compare(tap("!a"), tap("b"))).toMatchObject({ fixed: [], gone: ["a"], added: ["b"], lost: 1 });
    expect(compare(tap("!a"), tap("!a # TODO", "b"))).toMatchObject({ gone: ["a"], skipped: ["a"], lost: 1 });
  });

  it("follow a test that failed before it reached its subtests", () => {
    const after = "TAP version 13\n# Subtest: a\n    ok 1 - b\n    1..1\nok 1 - a\n1..1";
    expect(compare(tap("!a"), after)).toMatchObject({ fixed: ["a"], added: ["a > b"], lost: 0 });
  });

  it("show a file without tests going from failing to passing, and let it move", () => {
    expect(compare(tap("!/p/a.test.js"), tap("/p/a.test.js"))).toMatchObject({ fixed: ["/p/a.test.js"], lost: 0 });
    expect(compare(tap("/p/a.test.js"), tap("/p/b.test.js"))).toMatchObject(nothing);
  });

  it("are not guessed where only the count dropped", () => {
    const before = "FAILED t.py::a - no\nFAILED t.py::b - no\n2 failed, 1 passed in 0.1s";
    expect(compare(before, "2 passed in 0.1s")).toEqual({ ...nothing, before: 3, after: 2, lost: 1 });
    expect(compare(before, "1 passed, 2 xfailed in 0.1s").lost).toBe(2);
    expect(compare(before, "3 deselected in 0.1s").lost).toBe(3);
  });
});

describe("awkward runs", () => {
  const listed = (output) =>
    parseOutput(output).tests.map(({ name, status, group }) => `${status}${group ? " group" : ""}: ${name}`);

  it("pytest: counts a test once, whatever its teardown and subtests add", () => {
    const before = `==== ERRORS ====
____ ERROR at teardown of test_a ____
1 passed in the captured output
==== short test summary info ====
FAILED t.py::test_b[c - d] - assert 'c - d' == 'e'
SUBFAILED(i=1) t.py::T::test_c - AssertionError: 1 != 0
ERROR t.py::test_a - Exception: x
2 failed, 2 passed, 1 error, 1 subtests passed in 0.13s`;
    const fixed = ["t.py::test_b[c - d]", "t.py::test_a"];
    expect(compare(before, "3 passed in 0.1s")).toEqual({ ...nothing, before: 3, after: 3, fixed });
  });

  it("pytest: notices an exit in the middle of a run", () => {
    const after = "==== test session starts ====\ntest_math_a.py::Sum::test_adds PASSED [ 33%]\n";
    expect(compare(captured["pytest-verbose"].green, after)).toMatchObject({ after: 1, lost: 2 });
  });

  it("unittest: counts a test once however many subtests fail, and a class's set-up not at all", () => {
    const before = `ERROR: setUpClass (t.U)
FAIL: test_a (t.T.test_a) (i=1)
FAIL: test_a (t.T.test_a) (i=2)
Ran 2 tests in 0.1s
FAILED (failures=2, errors=1)`;
    const fixed = ["t.T > test_a", "t.U > setUpClass"];
    expect(compare(before, "Ran 3 tests in 0.1s\nOK")).toEqual({ ...nothing, before: 2, after: 3, fixed });
  });

  it("Mocha: takes a failing hook for no test", () => {
    const output =
      '  s\n    1) "before all" hook for "d"\n  0 passing (1ms)\n  1 failing\n  1) s\n       "before all" hook for "d":';
    expect(listed(output)).toEqual(['failed group: s > "before all" hook for "d"']);
  });

  it("Jest: loses nothing when a second file stops it from naming tests", () => {
    const before = "PASS ./a.test.js\n  s\n    ✓ a (4 ms)\n    ✓ b\nTests:       2 passed, 2 total";
    expect(listed(before)).toEqual(["passed: ./a.test.js > s > a", "passed: ./a.test.js > s > b"]);
    expect(compare(before, captured.jest.green)).toEqual({ ...nothing, before: 2, after: 3 });
  });

  it("TAP: reads escapes and directives, and neither diagnostics nor empty suites", () => {
    const output = `TAP version 13
ok 1 - empty
  ---
  type: 'suite'
  ...
not ok 2 - a \\# SKIP b
  ---
  error: |-
    ok 1 - quoted
  ...
ok 3 - c # skip no network
ok 4 - d # time=3.1ms
1..4`;
    expect(listed(output)).toEqual(["failed: a # SKIP b", "skipped: c", "passed: d"]);
  });

  it("keeps the skip at the end of a long name", () => {
    const name = "long ".repeat(200);
    expect(compare(`not ok 1 - ${name}\n1..1`, `ok 1 - ${name}# SKIP\n1..1`).skipped).toHaveLength(1);
  });
});

describe("other output", () => {
  it.each(["", "ok", "all tests pass", "PASS\nok 1 thing", "✔ built in 3s", "3 files in 0.2s", "FAIL src/a.js", "  ─"])(
    "is unknown: %j",
    (output) => expect(parseOutput(output)).toBeUndefined(),
  );

  it.each([[[]], [[""]], [["<html/>"]], [["<testsuite><testcase name='a'/>"]], [["<testsuite/>", "cut <"]]])(
    "is not JUnit: %j",
    (files) => expect(parseJUnit(files)).toBeUndefined(),
  );

  it("is read alike with colours, CRLF and a byte order mark", () => {
    for (const runner of printed) {
      const coloured = captured[runner].red.replace(/^.+$/gm, "\x1b[32m$&\x1b[0m\r");
      expect(parseOutput(coloured), runner).toEqual(parse(runner, "red"));
    }
    const xml =
      '\ufeff<?xml version="1.0"?><testsuite><testcase name="a &amp; b"><error>\x1b[1m</error></testcase></testsuite>';
    expect(parseJUnit([xml, xml])).toMatchObject({ failed: 2, tests: [{ name: "a & b" }, { name: "a & b" }] });
  });

  it("never throws, and equals itself, however runners' lines are mixed", () => {
    const lines = [...new Set(printed.flatMap((runner) => Object.values(captured[runner]).join("").split("\n")))];
    const mixed = fc.array(fc.oneof(fc.constantFrom(...lines), fc.string()), { maxLength: 200, size: "max" });
    const holds = (picked) => {
      const results = parseOutput(picked.join("\n"));
      if (results) expect(compareResults(results, JSON.parse(JSON.stringify(results)))).toMatchObject(nothing);
    };
    fc.assert(fc.property(mixed, holds), { seed: 1, numRuns: 300 });
  });
});

it.each([
  ["7 runs, 9 assertions, 1 failures, 1 errors, 2 skips", [3, 2, 2]],
  ["7 tests, 9 assertions, 1 failures, 0 errors, 1 pendings, 2 omissions, 4 notifications", [3, 1, 3]],
  ["7 examples, 1 failure, 2 pending", [4, 1, 2]],
  ["0 examples, 0 failures, 1 error occurred outside of examples", [0, 1, 0]],
  ["OK (1 test, 4 assertions)", [1, 0, 0]],
  ["Tests: 7, Assertions: 9, Errors: 1, Failures: 2, Warnings: 5, Skipped: 1, Incomplete: 1.", [2, 3, 2]],
  ["1/3 a  OK  0.01s\n2/3 b c  FAIL  0.1s  exit status 1\n3/3 d  SKIP  0.01s\n2/3 b c FAIL  0.1s", [1, 1, 1]],
])("counts %j", (output, expected) => {
  expect(counts(parseOutput(output))).toEqual(expected);
});
