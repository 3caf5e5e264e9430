// Reads which tests ran, and how each ended, from what a check printed or from its JUnit files.
import { stripVTControlCharacters } from "node:util";
import { SaxesParser } from "saxes";
import { readJavaScriptRunners } from "./javascript.js";
import { PYTEST_TEARDOWN, readOtherRunners } from "./runners.js";
import { type Counts, countOf, nameOf, type Run, STATUSES, type Test, type TestResults } from "./tests.js";

/** A longer line keeps only this much of its start and its end, which bounds the work of every pattern. */
const [LINE_START, LINE_END] = [400, 100];

/** Where a runner repeats what a failing test printed, which may look like results: the first line and the next after. */
const QUOTED_OUTPUT = [
  { from: /^=+ (FAILURES|ERRORS) =+$/, until: /^=+ short test summary info |^(=+ )?\d+ (failed|passed|errors?)\b/ },
  { from: /^ *\d+\/\d+ Test +#\d+: .*\*\*\*/, until: /^ +Start +\d+: |^ *\d+\/\d+ Test +#|^\d+% tests passed/ },
  { from: /^---- .* stdout ----$/, until: /^(failures|successes):$/ },
];

/** Adds up every run of every known runner in a command's output. Undefined means that none was recognised. */
export function parseOutput(output: string): TestResults | undefined {
  const lines = linesOf(output);
  return addUp([...readJavaScriptRunners(lines), ...readOtherRunners(lines)]);
}

/** Takes the text of each file. One that is not whole JUnit XML makes all unknown, or its tests would seem lost. */
export function parseJUnit(files: string[]): TestResults | undefined {
  try {
    return addUp(files.map((xml) => ({ runner: "junit", tests: readJUnit(xml) })));
  } catch {
    return undefined;
  }
}

function linesOf(output: string): string[] {
  const lines: string[] = [];
  let quotedUntil: RegExp | undefined;
  for (const raw of output.split(/[\r\n\u2028\u2029]+/)) {
    const cut = raw.length > LINE_START + LINE_END ? raw.slice(0, LINE_START) + raw.slice(-LINE_END) : raw;
    const line = (cut.includes("\x1b") ? stripVTControlCharacters(cut) : cut).trimEnd();
    if (PYTEST_TEARDOWN.test(line)) {
      lines.push(line);
      continue;
    }
    if (!line || (quotedUntil && !quotedUntil.test(line))) continue;
    lines.push(line);
    quotedUntil = QUOTED_OUTPUT.find(({ from }) => from.test(line))?.until;
  }
  return lines;
}

function addUp(runs: Run[]): TestResults | undefined {
  if (runs.length === 0) return undefined;
  const total = countOf([]);
  const byRunner: Record<string, Counts> = {};
  for (const { runner, tests, summary } of runs) {
    const named = countOf(tests);
    const counts = byRunner[runner] ?? countOf([]);
    byRunner[runner] = counts;
    for (const status of STATUSES) {
      const count = Math.max(named[status], summary?.[status] ?? 0);
      counts[status] += count;
      total[status] += count;
    }
  }
  return { tests: runs.flatMap(({ runner, tests }) => tests.map((test) => ({ ...test, runner }))), ...total, byRunner };
}

/** How pytest, Vitest, node:test and Go's converters name a case that stands for a whole file or package. */
const NOT_A_CASE = /^\S+\.[cm]?[jt]sx?$|^\[(build|setup) failed\]$|^(TestMain|initializationError)?$/;

function readJUnit(xml: string): Test[] {
  const tests: Test[] = [];
  const parser = new SaxesParser();
  let isJUnit = false;
  let open: Test | undefined;
  parser.on("opentag", ({ name: tag, attributes: { name = "", classname, message } }) => {
    if (tag === "testsuite" || tag === "testsuites") isJUnit = true;
    if (tag === "testcase") {
      open = { name: nameOf(classname, name), status: "passed" };
      if (NOT_A_CASE.test(name)) open.group = true;
      tests.push(open);
    }
    if (!open) return;
    if (tag === "skipped") open.status = "skipped";
    if ((tag === "failure" || tag === "error") && open.status === "passed") open.status = "failed";
    if (message === "collection failure") open.group = true;
  });
  parser.on("closetag", ({ name }) => {
    if (name === "testcase") open = undefined;
  });
  // XML forbids control characters, but runners copy them in from what tests print.
  parser.write(xml.replace(/[^\P{Cc}\t\n\r]/gu, "").trimStart()).close();
  if (!isJUnit) throw new Error("The file has no test suite.");
  return tests;
}
