// Readers of TAP and of JavaScript's runners. Those that list tests with ticks look alike line by line, so the output
// is cut at each summary, and the summary says whose lines came before it.
import { Parser, type Result } from "tap-parser";
import { addTotals, countOf, failedGroup, nameOf, type Run, type Status, statusWords, type Test } from "./tests.js";

interface Reporter {
  runner: string;
  summary: RegExp;
  /** `rest` starts with the summary's first line. */
  read(listing: string[], rest: string[]): Omit<Run, "runner"> | undefined;
}

const REPORTERS: Reporter[] = [
  { runner: "node", summary: /^ℹ tests \d+$/, read: readNodeSpec },
  { runner: "jest", summary: /^Tests: +(\d+ \w+, )*\d+ total$/, read: readJest },
  { runner: "vitest", summary: /^ +Tests {2}(no tests|\d.* \(\d+\))$/, read: readVitest },
  { runner: "mocha", summary: /^ {2}\d+ passing \(\d+\w+\)$/, read: readMocha },
  { runner: "ava", summary: /^ {2}─$/, read: readAva },
];

const WORDS = statusWords({
  passed: "✔ ✓ √ passed passing",
  failed: "✖ ✕ × ✘ failed failing",
  skipped: "﹣ ⚠ ○ ✎ ↓ □ - skipped pending todo known expected",
});

// These keep the work in proportion to the output. Deeper suites are only left out of a test's name.
const MAX_SUITES = 8;
const MAX_TITLE_WORDS = 40;

export function readJavaScriptRunners(lines: string[]): Run[] {
  const summaries = lines.flatMap((line, at) => {
    const reporter = REPORTERS.find(({ summary }) => summary.test(line));
    return reporter ? [{ reporter, at }] : [];
  });
  const runs = summaries.flatMap(({ reporter: { runner, read }, at }, i) => {
    const run = read(lines.slice(summaries[i - 1]?.at ?? 0, at), lines.slice(at, summaries[i + 1]?.at));
    return run ? [{ runner, ...run }] : [];
  });
  return [...tapStreams(lines).map((stream) => ({ runner: "tap", tests: readTap(stream) })), ...runs];
}

/** node:test reports a file that failed to load, exited early or has no tests as one test with the file's name. */
function nodeTest(suites: string[], title: string, status: Status): Test {
  const test = { name: nameOf(...suites, title), status };
  return suites.length === 0 && /^(\/.*|\S+)\.[cm]?[jt]sx?$/.test(title) ? { ...test, group: true } : test;
}

const TAP_LINE = /^( {4}){0,16}((not )?ok( \d+\b.*| - .*)|1\.\.\d+( #.*)?|# Subtest\b.*)$/;

/** Each stream's own lines. Diagnostics are left out, since reading their YAML would take most of the time. */
function tapStreams(lines: string[]): string[][] {
  const streams: string[][] = [];
  let stream: string[] | undefined;
  let diagnosticsEnd: string | undefined;
  for (const line of lines) {
    if (/^TAP version \d+$/.test(line)) {
      stream = [];
      streams.push(stream);
      diagnosticsEnd = undefined;
    } else if (diagnosticsEnd) {
      const indent = diagnosticsEnd.slice(0, -3);
      if (line === `${indent}type: 'suite'`) stream?.push(`${indent}---`, line, diagnosticsEnd);
      if (line === diagnosticsEnd) diagnosticsEnd = undefined;
    } else if (/^ +---$/.test(line) && stream) {
      diagnosticsEnd = line.replace("---", "...");
    } else if (TAP_LINE.test(line)) {
      const isPlan = line.startsWith("1..");
      if (!stream || (isPlan && stream[0]?.startsWith("1.."))) {
        stream = [];
        streams.push(stream);
      }
      stream.push(line);
      if (isPlan && stream.length > 1) stream = undefined;
    }
  }
  return streams.filter((found) => found.some((line) => line.startsWith("1..") || line.startsWith("# Subtest")));
}

function readTap(stream: string[]): Test[] {
  const tests: Test[] = [];
  const listen = (parser: Parser, suites: () => string[]) => {
    let firstChild: number | undefined;
    parser.on("child", (child: Parser) => {
      firstChild = tests.length;
      listen(child, () => [...suites(), child.name]);
    });
    parser.on("assert", ({ ok, name, skip, todo, diag }: Result) => {
      const children = tests.slice(firstChild ?? tests.length);
      firstChild = undefined;
      const status = skip || todo ? "skipped" : ok ? "passed" : "failed";
      if (children.length === 0 && diag?.type !== "suite") tests.push(nodeTest(suites(), name, status));
      else if (status === "failed" && countOf(children).failed === 0)
        tests.push(failedGroup(nameOf(...suites(), name)));
    });
  };
  const parser = new Parser();
  listen(parser, () => []);
  parser.end(`${stream.join("\n")}\n`);
  return tests;
}

function readNodeSpec(listing: string[]): Omit<Run, "runner"> {
  const tests: Test[] = [];
  const suites: { title: string; firstChild: number }[] = [];
  for (const [at, line] of listing.entries()) {
    const [, indent = "", mark = "", text] = /^( *)([▶✔✖﹣⚠]) (.*)/.exec(line) ?? [];
    // An earlier run ends by repeating its failures, each under its place.
    if (!text || text === "failing tests:" || listing[at - 1]?.startsWith("test at ")) continue;
    const [, title = text, directive] = /^(.*) \([\d.]+ms\)( # .*)?$/.exec(text) ?? [];
    const depth = indent.length / 2;
    if (mark === "▶" && title === text) {
      suites.splice(depth, suites.length, { title, firstChild: tests.length });
      continue;
    }
    const [closed] = suites.splice(depth);
    const path = suites.slice(0, MAX_SUITES).map((suite) => suite.title);
    const status = directive ? "skipped" : WORDS.get(mark);
    if (closed?.title !== title) {
      if (status && title !== text) tests.push(nodeTest(path, title, status));
    } else if (status === "failed" && countOf(tests.slice(closed.firstChild)).failed === 0) {
      tests.push(failedGroup(nameOf(...path, title)));
    }
  }
  return { tests };
}

/** Reads a list in which a suite is a bare title, and what it holds is indented by two more spaces. */
function readOutline(lines: string[], testLine: RegExp, file?: string): Test[] {
  const tests: Test[] = [];
  const suites: string[] = [];
  for (const line of lines) {
    const text = line.trimStart();
    const depth = (line.length - text.length) / 2 - 1;
    if (depth < 0 || !Number.isInteger(depth)) continue;
    const [, mark = "", title] = testLine.exec(text) ?? [];
    const status = WORDS.get(mark);
    if (status) tests.push({ name: nameOf(file, ...suites.slice(0, depth), title), status });
    else if (depth < MAX_SUITES) suites.splice(depth, suites.length, text);
  }
  return tests;
}

/** Jest lists every test of a run of one file. Of several files it names only the failures. */
function readJest(listing: string[], [totals = ""]: string[]): Omit<Run, "runner"> {
  const end = listing.indexOf("Summary of all failing tests");
  const files: { file: string; lines: string[] }[] = [];
  for (const line of end < 0 ? listing : listing.slice(0, end)) {
    const [, file] = /^ ?(?:PASS|FAIL) +(.*?)(?: \([\d.]+ m?s.*\))?$/.exec(line) ?? [];
    if (file) files.push({ file, lines: [] });
    else files.at(-1)?.lines.push(line);
  }
  const tests = files.flatMap(({ file, lines }): Test[] => {
    const details = lines.findIndex((line) => line.startsWith("  ● "));
    const outline = details < 0 ? lines : lines.slice(0, details);
    const listed = readOutline(
      outline,
      /^([✓√✕×]|○(?= skipped)|✎(?= todo))(?:(?<=[○✎]) \w+)? (.*?)(?: \(\d+ m?s\))?$/,
      file,
    );
    const headings = new Set(lines.flatMap((line) => /^ {2}● (?!Console$)(.*)/.exec(line)?.[1] ?? []));
    const groups = headings.delete("Test suite failed to run") ? [failedGroup(file)] : [];
    if (listed.length > 0) return [...groups, ...listed];
    const failures = [...headings].map(
      (title): Test => ({ name: nameOf(file, ...title.split(" › ")), status: "failed" }),
    );
    return [...groups, ...failures];
  });
  return { tests, summary: withGroups(totals, tests) };
}

/** Vitest's default reporter lists a passing test only if it was slow or beside a failure, so the totals decide. */
function readVitest(listing: string[], [totals = ""]: string[]): Omit<Run, "runner"> {
  const listed: Test[] = [];
  const failures = new Map<string, Test>();
  for (const line of listing) {
    const [, mark = "", name] = /^ ([✓↓□]) (.* > .*?)(?: \d+ms)?$/.exec(line) ?? [];
    const status = WORDS.get(mark);
    if (name && status) listed.push({ name: nameOf(...name.split(" > ")), status });
    const [, failure, file] = /^ FAIL {2}(.*?)( \[ .* \])?$/.exec(line) ?? [];
    if (failure)
      failures.set(failure, file ? failedGroup(failure) : { name: nameOf(...failure.split(" > ")), status: "failed" });
  }
  // A suite whose hook failed is printed like a test, but before this heading.
  const heading = listing.findIndex((line) => /^⎯+ Failed Tests \d+ ⎯+$/.test(line));
  for (const line of heading < 0 ? listing : listing.slice(0, heading)) {
    const suite = failures.get(line.slice(" FAIL  ".length));
    if (suite) suite.group = true;
  }
  const tests = [...listed, ...failures.values()];
  return { tests, summary: withGroups(totals, tests) };
}

/** For runners whose totals leave out the files that failed to load. */
function withGroups(totals: string, tests: Test[]) {
  return addTotals(totals, WORDS, countOf(tests.filter(({ group }) => group)));
}

function readMocha(listing: string[], rest: string[]): Omit<Run, "runner"> {
  const totals = rest.slice(0, 3).filter((line) => /^ {2}\d+ (passing|pending|failing)\b/.test(line));
  const summary = addTotals(totals.join(), WORDS);
  const listed = readOutline(listing, /^([✔✓-]) (.*?)(?: \(\d+ms\))?$/);
  // Tests may print lines that look like results. Then the names cannot be trusted, but the totals can.
  const named = countOf(listed);
  const tests = listed.filter(({ status }) => named[status] === summary[status]);
  // Each failure follows the summary under its number, with a line for each suite, and a colon after its title.
  let number = 1;
  let path: string[] = [];
  for (const line of rest) {
    if (number > summary.failed) break;
    if (line.startsWith(`  ${number}) `)) path = [line.slice(`  ${number}) `.length)];
    else if (path.length > 0) path.push(line.trim());
    if (path.length === 0 || !line.endsWith(":")) continue;
    const title = path.pop()?.slice(0, -1);
    const name = nameOf(...path.slice(0, MAX_SUITES), title);
    const isTest = !/"(before|after) (all|each)" hook|^Uncaught error outside test suite/.test(name);
    tests.push(isTest ? { name, status: "failed" } : failedGroup(name));
    path = [];
    number++;
  }
  return { tests, summary };
}

function readAva(listing: string[], rest: string[]): Omit<Run, "runner"> | undefined {
  const headings = new Set(rest);
  const tests = listing.flatMap((line): Test[] => {
    const [, mark = "", tag, text] = /^ {2}([✔✘-]) (?:\[(fail|skip|todo|expected fail)\]:? )?(.*)/.exec(line) ?? [];
    if (!text || (mark === "-" && !tag)) return [];
    let title = text.replace(/ \([\d.]+m?s\)$/, "");
    if (tag === "fail") {
      // The error runs on from the title, which stands alone only as a heading after the list.
      const words = title.split(" ", MAX_TITLE_WORDS);
      const starts = words.map((_, dropped) => words.slice(0, words.length - dropped).join(" "));
      title = starts.find((start) => headings.has(`  ${start}`)) ?? title;
    }
    const name = nameOf(...title.split(" › "));
    if (tag === "fail" && !/\b(before|after)\S* hook\b/.test(name)) return [{ name, status: "failed" }];
    if (tag && tag !== "fail") return [{ name, status: "skipped" }];
    return [mark === "✔" ? { name, status: "passed" } : failedGroup(name)];
  });
  return tests.length > 0 ? { tests } : undefined;
}
