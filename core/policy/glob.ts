// Globs decide what a task may touch, and models write some of them. Matchers that compile to regular expressions read
// `app/(shop)` as a group and can backtrack without end, so this one walks the text.
import { UsageError } from "../util/errors.js";

export const ANY = Symbol("any run of items");
export type Pattern<Item> = (typeof ANY | ((item: Item) => boolean))[];

const MAX_ALTERNATIVES = 1000;

/** Only the latest `ANY` is ever retried, so the work is at most the product of the two lengths. */
export function fits<Item>(pattern: Pattern<Item>, items: ArrayLike<Item>): boolean {
  let step = 0;
  let retry: { step: number; at: number } | undefined;
  for (let at = 0; at < items.length; ) {
    const test = pattern[step];
    if (test === ANY) {
      if (++step === pattern.length) return true;
      retry = { step, at };
    } else if (test?.(items[at] as Item)) {
      step++;
      at++;
    } else if (retry) {
      step = retry.step;
      at = ++retry.at;
    } else return false;
  }
  while (pattern[step] === ANY) step++;
  return step === pattern.length;
}

const is = (wanted: string) => (item: string) => item === wanted;

/** Whether text that is not a path fits a pattern in which `*` is any text and all else is itself. */
export function wildcard(pattern: string, text: string): boolean {
  const steps = pattern.split("").map((char) => (char === "*" ? ANY : is(char)));
  return fits(steps, text);
}

/** `a{b,c}` as `ab` and `ac`. Braces without a comma are only characters. */
function alternatives(glob: string): string[] {
  const found = [glob];
  for (let index = 0; index < found.length; ) {
    const text = found[index] ?? "";
    const shape = text.replace(/\\./gs, "__");
    const group = [...shape.matchAll(/\{[^{}]*\}/g)].find(([body]) => body.includes(","));
    if (!group) {
      index++;
      continue;
    }
    const [before, after] = [text.slice(0, group.index), text.slice(group.index + group[0].length)];
    const choices = `,${text.slice(before.length + 1, -after.length - 1)}`.matchAll(/,((?:\\.|[^,])*)/gs);
    found.splice(index, 1, ...Array.from(choices, ([, choice]) => before + choice + after));
    if (found.length > MAX_ALTERNATIVES) {
      throw new UsageError(`A glob's braces make more than ${MAX_ALTERNATIVES} alternatives. Use * instead.`);
    }
  }
  return found;
}

function characterClass(body: string): (char: string) => boolean {
  const negated = /^[!^]/.test(body);
  const ranges = [...body.slice(negated ? 1 : 0).matchAll(/(.)(?:-(.))?/gsu)];
  return (char) => ranges.some(([, low = "", high = low]) => low <= char && char <= high) !== negated;
}

function namePattern(glob: string): Pattern<string>[number] {
  if (glob === "**") return ANY;
  // A whole name in brackets is a route folder, such as `[id]` or `[...slug]`.
  if (!/[*?[\\]/.test(glob) || /^\[+[\w.]+\]+$/.test(glob)) return is(glob);
  const readings = (glob.includes("[") ? [/\\.|\[[^\]\\]+\]|./gsu, /\\.|./gsu] : [/\\.|./gsu]).map((tokens) =>
    (glob.match(tokens) ?? []).map((token) => {
      if (token === "*") return ANY;
      if (token === "?") return () => true;
      return /^\[./s.test(token) ? characterClass(token.slice(1, -1)) : is(token.replace(/^\\(?=.)/s, ""));
    }),
  );
  return (name) => readings.some((reading) => fits(reading, /[\ud800-\udbff]/.test(name) ? [...name] : name));
}

export const segmentsOf = (path: string): string[] => path.split("/").filter((name) => name !== "" && name !== ".");

function globMatcher(globs: readonly string[], ending: Pattern<string>): (path: string) => boolean {
  const patterns = globs.flatMap(alternatives).map((glob) => [...segmentsOf(glob).map(namePattern), ...ending]);
  return (path) => {
    const names = segmentsOf(path);
    return patterns.some((pattern) => fits(pattern, names));
  };
}

/**
 * Whether any of the globs covers a path in the repository. A glob that names a folder covers all beneath it.
 * `*`, `**`, `?`, `[a-z]`, `{a,b}` and `\` are special, and brackets also match themselves.
 */
export const covers = (globs: readonly string[]): ((path: string) => boolean) => globMatcher(globs, [ANY]);

/** Like `covers`, but a glob must match the whole path. */
export const matchesWhole = (globs: readonly string[]): ((path: string) => boolean) => globMatcher(globs, []);

/** A glob that matches this text and no other. */
export const literalGlob = (text: string): string => text.replace(/[\\*?[\]{},]/g, "\\$&");

/** The glob's leading path components that have no special characters. */
export function stemOf(glob: string): string[] {
  const names = segmentsOf(glob);
  const open = names.findIndex((name) => /[*?[{\\]/.test(name));
  return open < 0 ? names : names.slice(0, open);
}

/** Whether a glob may match at, in or above a folder. Judged by the names before its first special character. */
export function mayReach(glob: string, folder: string): boolean {
  const names = segmentsOf(folder);
  return stemOf(glob).every((name, at) => at >= names.length || name === names[at]);
}
