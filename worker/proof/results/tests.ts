// What is known of a check's tests, and the helpers that the readers of each runner share.

export const STATUSES = ["passed", "failed", "skipped"] as const;
export type Status = (typeof STATUSES)[number];
export type Counts = Record<Status, number>;

export interface Test {
  /** The file, the suites and the title, as far as the runner prints them. */
  name: string;
  /** A test that is expected to fail, or is marked as still to do, counts as skipped: it cannot fail the check. */
  status: Status;
  /** A file, package, suite or hook that was reported in place of its tests, as when it failed to load. */
  group?: true;
  runner?: string;
}

/** Plain JSON. `tests` holds those that were named, and the counts hold all. */
export interface TestResults extends Counts {
  tests: Test[];
  /** Kept apart so that one runner's new tests cannot hide the loss of another's. */
  byRunner?: Record<string, Counts>;
}

/** What one runner printed: the tests that it named, and its own totals. */
export interface Run {
  runner: string;
  tests: Test[];
  summary?: Counts;
}

/** The runner of `go test` without `-v`, which counts a passing package as one test. */
export const GO_PACKAGES = "go packages";

/** The title and what leads to it are each cut to this length, or many tests in one long suite would fill memory. */
const MAX_NAME = 200;

/** Joins a test's file and suites, where known, and then its title. */
export function nameOf(...parts: (string | undefined)[]): string {
  const known = parts.filter(Boolean);
  const title = known.pop() ?? "";
  return [known.join(" > ").slice(0, MAX_NAME), title.slice(0, MAX_NAME)].filter(Boolean).join(" > ");
}

export function failedGroup(name: string): Test {
  return { name, status: "failed", group: true };
}

export function countOf(tests: Test[]): Counts {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const { status } of tests) counts[status]++;
  return counts;
}

/** Adds totals such as "1 failed, 2 passed" to `counts`. Words that `statuses` lacks are left out. */
export function addTotals(text: string, statuses: Map<string, Status>, counts = countOf([])): Counts {
  for (const [, count, word = ""] of text.matchAll(/\b(\d{1,9}) (?:tests? )?([a-z]+)/g)) {
    const status = statuses.get(word);
    if (status) counts[status] += Number(count);
  }
  return counts;
}

/** Each status's words, with spaces between them, as a table from word to status. */
export function statusWords(words: Record<Status, string>): Map<string, Status> {
  return new Map(STATUSES.flatMap((status) => words[status].split(" ").map((word) => [word, status] as const)));
}
