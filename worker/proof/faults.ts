// Faults that are put into files on purpose, to see whether a check notices. Pure.

import { posix } from "node:path";
import { hasInlineTests, type Reach, withChecksOf } from "./check-files.js";
import { isCode } from "./file-kinds.js";

/** A syntax error in every language. PHP would print anything that came before its tag. */
const SYNTAX_ERROR = "<?php )]} broken on purpose";

/**
 * A file that cannot work. Code keeps its text, so only a command that compiles or runs it can tell, and `grep` cannot.
 * Data is replaced, since reading it is the only way to check it.
 */
export const broken = (path: string, text: string): string =>
  isCode(path) ? `${SYNTAX_ERROR}\n${text}` : `${SYNTAX_ERROR}\n`;

/** Where a comparison starts: in an assertion's name, a bare `assert`, Go's `if`, or a shell's `test`. */
const EQUALITY =
  /equal|_eq\b|\b(eql?|is|same)\s*\(|\.to(Be|HaveLength)\(|\bassert\b(?=.*==)|^\s*if (?=.*(got|\)) !==? )|(^|[;&|]|\bif)\s*(\[\[?|test) (?=.* (==?|-eq) )/i;
/** A negated comparison would still hold, and the other lines compare nothing. */
const LEFT_ALONE = /not|\b(import|def|func|fn)\b|= require\(|^\s*(#|\/\/|\*)/i;
/** A parenthesis, a string, or a number or truth value that is no part of a name or an index. */
const TOKEN =
  /[()]|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<![\w.$]|[\w)\]]\[)(?:\d+(?:\.\d+)?|[Tt]rue|[Ff]alse)(?![\w.])/g;
const OPPOSITE: Record<string, string> = { true: "false", false: "true", True: "False", False: "True" };

/** Each of a line's literals changes in its own way, so that `equal(f(2), g(2))` fails too. */
function otherThan(literal: string, nth: number): string {
  if (/^\d/.test(literal)) return literal.replace(/^\d+/, (digits) => String(BigInt(digits) + BigInt(nth * nth)));
  // A string with spaces may be a message, and one character in single quotes a `char`.
  if (/[\s$\\]|^'.'$/.test(literal)) return literal;
  return OPPOSITE[literal] ?? `${literal.slice(0, -1)}${"x".repeat(nth)}${literal.at(-1)}`;
}

/** Changes the outermost literals. Deeper ones are arguments, and other arguments might crash the code under test. */
function withWrongLiterals(comparison: string): string {
  const depths = new Map<number, number>();
  let depth = 0;
  for (const { 0: token, index } of comparison.matchAll(TOKEN)) {
    if (token === "(" || token === ")") depth += token === "(" ? 1 : -1;
    else if (depth >= 0 && otherThan(token, 1) !== token) depths.set(index, depth);
  }
  const outermost = Math.min(...depths.values());
  let count = 0;
  return comparison.replace(TOKEN, (token, at) => (depths.get(at) === outermost ? otherThan(token, ++count) : token));
}

/** Tests that still load and run, but expect other values wherever a line plainly compares with a literal. */
const withWrongExpectations = (text: string): string =>
  text.replace(/^.{1,400}$/gm, (line) => {
    const start = LEFT_ALONE.test(line) ? -1 : line.search(EQUALITY);
    return start < 0 ? line : line.slice(0, start) + withWrongLiterals(line.slice(start));
  });

const THROW = 'throw new Error("planted on purpose");';
const FAILING_LINE: Record<string, string> = {
  ...Object.fromEntries([".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"].map((extension) => [extension, THROW])),
  ".py": "raise AssertionError",
  ".rb": 'raise "planted on purpose"',
  ".go": 'func init() { panic("planted on purpose") }',
  ".sh": "exit 1",
};

/** Tests that fail only once the code under test has loaded, where the language allows. Otherwise they are `broken`. */
function withFailingEnd(path: string, text: string): string {
  const line = FAILING_LINE[posix.extname(path)];
  if (line && /^if __name__/m.test(text)) return text.replace(/^if __name__/m, `${line}\n$&`);
  // A script that exits by itself would never reach the line.
  return line && !EXITS.test(text) ? `${text}\n${line}\n` : broken(path, text);
}

const EXITS = /(^|[;&|{]|then|else)\s*(exit|exec) |^\s*exit$|\bexit\(|^\S*main\(/m;

/** Some tests with faults in them. Wrong expectations also show up assertions that were disarmed, so they come first. */
export function withFaults(tests: Map<string, string>, reach: Reach): Map<string, string> {
  const wrong = new Map<string, string>();
  for (const [path, text] of tests) {
    const changed = withWrongExpectations(text);
    const faulty = hasInlineTests(path, text) ? withChecksOf(path, text, changed, reach) : changed;
    if (faulty !== text) wrong.set(path, faulty);
  }
  return wrong.size > 0 ? wrong : new Map([...tests].map(([path, text]) => [path, withFailingEnd(path, text)]));
}
