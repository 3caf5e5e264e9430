// Readers of the runners of Python, Go, Rust, Java, C, Ruby and PHP. Each knows its own lines among those of any other runner.
import { addTotals, countOf, failedGroup, GO_PACKAGES, nameOf, type Run, statusWords, type Test } from "./tests.js";

export function readOtherRunners(lines: string[]): Run[] {
  const readers = [readPytest, readUnittest, readGo, readCargo, readSurefire, readCTest, readMeson, readTotals];
  return readers.flatMap((read) => read(lines));
}

const PYTEST = statusWords({
  passed: "passed PASSED",
  failed: "failed error errors FAILED ERROR",
  skipped: "skipped xfailed xpassed SKIPPED XFAIL XPASS",
});

export const PYTEST_TEARDOWN = /^_+ ERROR at teardown of /;

function readPytest(lines: string[]): Run[] {
  const runs: Run[] = [];
  let started = false;
  let tests = new Map<string, Test>();
  let countedTwice = 0;
  for (const line of lines) {
    if (/^=+ test session starts =+$/.test(line)) started = true;
    const listed = /^(?<name>[^\s:]+::.*?) (?<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b/.exec(line);
    const recalled =
      /^(?:\[gw\d+\] \[.{4}\] )?(?<word>[A-Z]+) (?<name>[^\s:]+(?:\.py|::[^[]*?(?:\[.*?\])?))(?: - .*)?$/.exec(line);
    const { name, word = "" } = (listed ?? recalled)?.groups ?? {};
    const status = PYTEST.get(word);
    if (name && status) tests.set(name, name.includes("::") ? { name: nameOf(name), status } : failedGroup(name));
    // The totals count a failing subtest, and an error in teardown, besides the test itself.
    if (line.startsWith("SUBFAILED") || PYTEST_TEARDOWN.test(line)) countedTwice++;
    if (/^(=+ )?(no tests ran|\d+ [a-z ]+(, \d+ [a-z ]+)*) in [\d.]+s( \([\d:]+\))?( =+)?$/.test(line)) {
      if (!/ran|passed|failed|skipped|error|deselected|warning/.test(line)) continue;
      const summary = addTotals(line, PYTEST);
      const ran = summary.passed + summary.failed - countedTwice;
      summary.failed = Math.max(summary.failed - countedTwice, countOf([...tests.values()]).failed);
      summary.passed = ran - summary.failed;
      runs.push({ runner: "pytest", tests: [...tests.values()], summary });
      [started, tests, countedTwice] = [false, new Map(), 0];
    }
  }
  return started ? [...runs, { runner: "pytest", tests: [...tests.values()] }] : runs;
}

function readUnittest(lines: string[]): Run[] {
  const runs: Run[] = [];
  let tests = new Map<string, Test>();
  let current: Test | undefined;
  for (const [at, line] of lines.entries()) {
    const [, failure, method, owner] = /^(FAIL: |ERROR: )?([\w.]+) \(([\w.]+)\)(?: |$)/.exec(line) ?? [];
    if (method && owner) {
      const name = nameOf(owner.endsWith(`.${method}`) ? owner.slice(0, -method.length - 1) : owner, method);
      current = { name, status: "failed" };
      if (owner.startsWith("unittest.loader.") || /^(setUp|tearDown)(Class|Module)$/.test(method)) current.group = true;
      if (failure) tests.set(name, current);
    }
    // With -v the outcome ends the test's line, or its docstring's, or follows what the test printed.
    const [, outcome] = /(?:^| \.\.\. )(ok|skipped .*|expected failure)$/.exec(line) ?? [];
    if (current && outcome) tests.set(current.name, { ...current, status: outcome === "ok" ? "passed" : "skipped" });
    if (failure || outcome) current = undefined;

    const [, ran] = /^Ran (\d{1,9}) tests? in [\d.]+s$/.exec(line) ?? [];
    if (!ran) continue;
    // The totals count each failing subtest, so failures are counted by their names.
    const named = [...tests.values()];
    const { failed } = countOf(named);
    const outsideTests = named.filter(({ name, group }) => group && !name.startsWith("unittest.loader.")).length;
    const skips = [...(lines[at + 1] ?? "").matchAll(/(?:skipped|expected failures)=(\d{1,9})/g)];
    const skipped = skips.reduce((sum, [, count]) => sum + Number(count), 0);
    const passed = Number(ran) + outsideTests - failed - skipped;
    runs.push({ runner: "unittest", tests: named, summary: { passed, failed, skipped } });
    [tests, current] = [new Map(), undefined];
  }
  return runs;
}

const GO = statusWords({ passed: "PASS", failed: "FAIL", skipped: "SKIP" });

function readGo(lines: string[]): Run[] {
  let verbose = false;
  const runs: Run[] = [];
  let listed: Test[] = [];
  for (const line of lines) {
    if (line.startsWith("=== RUN ")) verbose = true;
    const [, word = "", title] = /--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$/.exec(line) ?? [];
    const status = GO.get(word);
    if (title && status) listed.push({ name: nameOf(...title.split("/")), status });
    const [, outcome, path, note = ""] = /^(ok {2}|FAIL|\? {3})\t(\S+)[\t ](.*)/.exec(line) ?? [];
    if (!path) continue;
    // Subtests follow their parent, which is then a suite.
    const tests = listed
      .filter(({ name }, at) => !listed[at + 1]?.name.startsWith(`${name} > `))
      .map((test) => ({ ...test, name: nameOf(path, test.name) }));
    if (outcome === "FAIL" && countOf(tests).failed === 0) tests.push(failedGroup(path));
    const passed = !verbose && outcome === "ok  " && !note.includes("[no tests to run]") ? 1 : 0;
    runs.push({ runner: verbose ? "go" : GO_PACKAGES, tests, summary: { passed, failed: 0, skipped: 0 } });
    [listed, verbose] = [[], false];
  }
  return runs;
}

const CARGO = statusWords({ passed: "ok passed", failed: "FAILED failed", skipped: "ignored" });

function readCargo(lines: string[]): Run[] {
  const runs: Run[] = [];
  let run: Run | undefined;
  for (const line of lines) {
    const [, crate] = /^error: could not compile `([^`]+)`/.exec(line) ?? [];
    if (crate) runs.push({ runner: "cargo", tests: [failedGroup(crate)] });
    if (/^running \d+ tests?$/.test(line)) {
      run = { runner: "cargo", tests: [] };
      runs.push(run);
    }
    if (!run) continue;
    const [, title, word = ""] = /^test (.*) \.\.\. (\w+)/.exec(line) ?? /^(\S+) --- (FAILED)$/.exec(line) ?? [];
    const status = CARGO.get(word);
    // A test in documentation is named by its file, its item and its line.
    const name = title?.replace(/ - should panic$| \(line \d+\)/, "").replace(" - ", " > ");
    if (name && status) run.tests.push({ name: nameOf(name), status });
    if (line.startsWith("test result: ")) {
      run.summary = addTotals(line, CARGO);
      run = undefined;
    }
  }
  return runs;
}

function readSurefire(lines: string[]): Run[] {
  const runs: Run[] = [];
  let tests = new Map<string, Test>();
  for (const line of lines) {
    const text = line.replace(/^\[(INFO|WARNING|ERROR)\] /, "");
    if (text.startsWith("COMPILATION ERROR")) runs.push({ runner: "surefire", tests: [failedGroup("compilation")] });
    const [, title] = /^(\S.*?) (?:--| ) ?Time elapsed: [^<]*<<< (?:FAILURE|ERROR)!$/.exec(text) ?? [];
    if (title && !title.startsWith("Tests run: ")) {
      // Surefire 2 prints method(Class), Surefire 3 Class.method, and both the class alone when its set-up fails.
      const { owner, method } =
        (/^(?<method>[^.(]+)\((?<owner>[\w.$]+)\)$/.exec(title) ?? /^(?<owner>[\w.$]+)\.(?<method>[a-z].*)/.exec(title))
          ?.groups ?? {};
      const name = method ? nameOf(owner, method) : title;
      tests.set(name, method && method !== "initializationError" ? { name, status: "failed" } : failedGroup(name));
    }
    // Each class's totals go on with its time, so this matches only a module's.
    const totals =
      /^Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9}), Skipped: (\d{1,9})(?:, Flakes: \d+)?$/;
    const [all, failures = 0, errors = 0, skipped = 0] = totals.exec(text)?.slice(1).map(Number) ?? [];
    if (all === undefined) continue;
    const failed = failures + errors;
    const summary = { passed: all - failed - skipped, failed, skipped };
    runs.push({ runner: "surefire", tests: failed > 0 ? [...tests.values()] : [], summary });
    tests = new Map();
  }
  return runs;
}

function readCTest(lines: string[]): Run[] {
  const tests = lines.flatMap((line): Test[] => {
    const [, name, outcome = ""] = /^ *\d+\/\d+ Test +#\d+: (.*?) \.*(?: {3}|\*{3})(\w.*) sec$/.exec(line) ?? [];
    if (!name) return [];
    if (/^(Skipped|Not Run \(Disabled\))/.test(outcome)) return [{ name, status: "skipped" }];
    return [{ name, status: outcome.startsWith("Passed") ? "passed" : "failed" }];
  });
  return tests.length > 0 || lines.includes("No tests were found!!!") ? [{ runner: "ctest", tests }] : [];
}

const MESON = statusWords({ passed: "OK", failed: "FAIL ERROR TIMEOUT UNEXPECTEDPASS", skipped: "SKIP EXPECTEDFAIL" });

function readMeson(lines: string[]): Run[] {
  // By number, since failures are listed again at the end.
  const tests = new Map<string, Test>();
  for (const line of lines) {
    const [, number = "", name, word = ""] = /^ *(\d+\/\d+) (\S.*?) +([A-Z]+) +[\d.]+s\b/.exec(line) ?? [];
    const status = MESON.get(word);
    if (name && status) tests.set(`${number} ${name}`, { name, status });
  }
  return tests.size > 0 ? [{ runner: "meson", tests: [...tests.values()] }] : [];
}

/** Runners that name no passing test, by their line of totals. Its first number counts every test. */
const TOTALS = {
  minitest: /^\d+ runs, \d+ assertions, \d+ failures, /,
  "test-unit": /^\d+ tests, \d+ assertions, \d+ failures, /,
  rspec: /^\d+ examples?, \d+ failures?\b/,
  phpunit: /^OK \(\d+ tests?, \d+ assertions?\)$|^Tests: \d+, Assertions: \d+/,
};
const NOT_PASSED = statusWords({
  passed: "passed",
  failed: "failure failures error errors",
  skipped: "skips skipped pending pendings omissions incomplete",
});

function readTotals(lines: string[]): Run[] {
  return Object.entries(TOTALS).flatMap(([runner, totals]) =>
    lines
      .filter((line) => totals.test(line))
      .map((line) => {
        // PHPUnit puts each number after its word.
        const { failed, skipped } = addTotals(line.toLowerCase().replace(/(\w+): (\d+)/g, "$2 $1"), NOT_PASSED);
        const passed = Math.max(0, Number(/\d{1,9}/.exec(line)) - failed - skipped);
        return { runner, tests: [], summary: { passed, failed, skipped } };
      }),
  );
}
