// Compares two runs of one check: first test by test, and then, for the tests that a runner did not name, by count.
import { type Counts, countOf, GO_PACKAGES, STATUSES, type Test, type TestResults } from "./tests.js";

export interface Comparison {
  /** How many tests ran, skips aside. */
  before: number;
  after: number;
  fixed: string[];
  broken: string[];
  /** Ran before, and is now absent or skipped. */
  gone: string[];
  added: string[];
  /** Those of `gone` that are now skipped. */
  skipped: string[];
  /** How many tests that ran before did not run again. It is more than `gone` holds where names are not printed. */
  lost: number;
}

const partsOf = (name: string) => name.split(/ > |::/);
const titleOf = (name: string) => partsOf(name).at(-1) ?? name;

/** Without what differs from run to run: temporary paths, and any word with a digit, such as a time or a seed. */
function steady(name: string): string {
  return name.replace(/\/(tmp|var\/folders)\/\S*/g, "#").replace(/[\w.-]+/g, (word) => word.replace(VARYING, "#"));
}
const VARYING = /^[\da-f-]{8,}$|\d[\d.a-f]*/gi;

/** Ways to tell that two names are one test's, the surest first. The later ones follow a test that was moved. */
const KEYS: ((name: string) => string)[] = [
  (name) => name,
  (name) => partsOf(name).slice(1).join(" > ") || name,
  titleOf,
  steady,
  // Without its parameters, which pytest and JUnit put in brackets.
  (name) => steady(titleOf(name).replace(/(?<=[\w)])\[.*/, "")),
];

const ran = ({ status }: Test) => status !== "skipped";
const isTest = ({ group }: Test) => !group;
const namesOf = (tests: Test[]) => tests.map(({ name }) => name);

export function compareResults(before: TestResults, after: TestResults): Comparison {
  const { pairs, missing, fresh } = pairUp(before.tests.filter(isTest), after.tests.filter(isTest));
  const changed = (test: (was: Test, now: Test) => boolean) => pairs.filter(([was, now]) => test(was, now));
  const skipped = changed((was, now) => ran(was) && !ran(now)).map(([was]) => was.name);
  const result: Comparison = {
    before: testsRun(before),
    after: testsRun(after),
    fixed: changed((was, now) => was.status === "failed" && now.status === "passed").map(([, now]) => now.name),
    broken: changed((was, now) => was.status === "passed" && now.status === "failed").map(([, now]) => now.name),
    gone: skipped,
    added: changed((was, now) => !ran(was) && ran(now)).map(([, now]) => now.name),
    skipped,
    lost: skipped.length,
  };

  // A test that failed before it reached its subtests is a suite once it passes.
  const suites = new Set(fresh.filter(ran).flatMap(({ name }) => partsOf(name).slice(0, -1)));
  const failing = new Set(after.tests.filter(({ status }) => status === "failed").flatMap(({ name }) => partsOf(name)));
  const isNowSuite = ({ name }: Test) => suites.has(titleOf(name));
  const fixedSuites = missing.filter(
    (was) => was.status === "failed" && isNowSuite(was) && !failing.has(titleOf(was.name)),
  );
  const absent = missing.filter((was) => ran(was) && !isNowSuite(was));

  const rest = runnersOf(before, after).map((runner) => {
    const own = (test: Test) => runner === undefined || test.runner === runner;
    return compareCounts(runner, absent.filter(own), fresh.filter(ran).filter(own), before, after);
  });
  const groups = compareGroups(before, after);
  return {
    ...result,
    fixed: [...result.fixed, ...namesOf(fixedSuites), ...rest.flatMap(({ fixed }) => fixed), ...groups.fixed],
    broken: [...result.broken, ...rest.flatMap(({ broken }) => broken), ...groups.broken],
    gone: [...skipped, ...rest.flatMap(({ gone }) => gone)],
    added: [...result.added, ...rest.flatMap(({ added }) => added)],
    lost: rest.reduce((sum, { lost }) => sum + lost, skipped.length),
  };
}

function testsRun({ tests, passed, failed }: TestResults): number {
  return passed + failed - tests.filter((test) => test.group && ran(test)).length;
}

/** Names repeat, so each test is paired at most once, and with one of the same status where there is a choice. */
function pairUp(before: Test[], after: Test[]) {
  const pairs: [Test, Test][] = [];
  const missing = new Set(before);
  const fresh = new Set(after);
  for (const key of KEYS) {
    for (const kind of [({ status }: Test) => status, ran, () => ""]) {
      if (missing.size === 0) break;
      const keyOf = (test: Test) => `${kind(test)} ${key(test.name)}`;
      const candidates = new Map<string, Test[]>();
      for (const now of [...fresh].reverse()) {
        const alike = candidates.get(keyOf(now));
        if (alike) alike.push(now);
        else candidates.set(keyOf(now), [now]);
      }
      for (const was of missing) {
        const now = candidates.get(keyOf(was))?.pop();
        if (!now) continue;
        pairs.push([was, now]);
        missing.delete(was);
        fresh.delete(now);
      }
    }
  }
  return { pairs, missing: [...missing], fresh: [...fresh] };
}

/** The runners to count apart. If one was replaced by another, all are counted together, as `undefined`. */
function runnersOf({ byRunner: before }: TestResults, { byRunner: after }: TestResults): (string | undefined)[] {
  if (!before || !after) return [undefined];
  const active = (runners: Record<string, Counts>) =>
    Object.entries(runners).flatMap(([runner, { passed, failed }]) => (passed + failed > 0 ? [runner] : []));
  const [was, now] = [active(before), active(after)];
  const replaced = was.some((runner) => !now.includes(runner)) && now.some((runner) => !was.includes(runner));
  // Go's packages cannot stand in for tests: -v prints only them when the tests exit early.
  return replaced && !now.includes(GO_PACKAGES) ? [undefined] : Object.keys({ ...before, ...after });
}

function unnamed(results: TestResults, runner: string | undefined): Counts {
  const all = runner === undefined ? results : results.byRunner?.[runner];
  const counts = countOf(results.tests.filter((test) => runner === undefined || test.runner === runner));
  for (const status of STATUSES) counts[status] = (all?.[status] ?? 0) - counts[status];
  return counts;
}

/** Settles the tests that only one run named: they may be among those that the other only counted. */
function compareCounts(
  runner: string | undefined,
  absent: Test[],
  fresh: Test[],
  before: TestResults,
  after: TestResults,
): Pick<Comparison, "fixed" | "broken" | "gone" | "added" | "lost"> {
  const [was, now] = [unnamed(before, runner), unnamed(after, runner)];
  const size = (tests: Test[]) =>
    runner === GO_PACKAGES ? new Set(tests.map(({ name }) => partsOf(name)[0])).size : tests.length;
  const [unnamedBefore, unnamedAfter] = [was.passed + was.failed, now.passed + now.failed];
  const newlyNamed = Math.min(size(fresh), unnamedBefore);
  const room = unnamedAfter - (unnamedBefore - newlyNamed);
  const lost = Math.max(0, size(absent) - room);
  const failures = (tests: Test[]) => namesOf(tests.filter(({ status }) => status === "failed"));
  // With more tests than before, the counts cannot tell a new test that fails from an old one.
  const noneIsNew = unnamedAfter + size(fresh) <= unnamedBefore + size(absent);
  return {
    fixed: lost === 0 && now.failed === 0 ? failures(absent) : [],
    broken: newlyNamed > 0 && noneIsNew && was.failed === 0 ? failures(fresh) : [],
    gone: room <= 0 ? namesOf(absent) : [],
    added: newlyNamed === 0 ? namesOf(fresh) : [],
    lost,
  };
}

/** A file that failed to load is fixed once it passes, or once more tests pass and it no longer fails. */
function compareGroups(before: TestResults, after: TestResults): Pick<Comparison, "fixed" | "broken"> {
  const groups = ({ tests }: TestResults, status: Test["status"]) =>
    new Set(namesOf(tests.filter((test) => test.group && test.status === status)));
  const [failedBefore, failedAfter, passedAfter] = [
    groups(before, "failed"),
    groups(after, "failed"),
    groups(after, "passed"),
  ];
  const morePass = after.passed > before.passed && after.failed === 0;
  return {
    fixed: [...failedBefore].filter((name) => !failedAfter.has(name) && (morePass || passedAfter.has(name))),
    broken: [...failedAfter].filter((name) => !failedBefore.has(name)),
  };
}
