// Faults that are put into files on purpose, to see whether a check notices. Pure.

import { posix } from "node:path";
import { isCode } from "./file-kinds.js";

/** A syntax error in every language. PHP would print anything that came before its tag. */
const SYNTAX_ERROR = "<?php )]} broken on purpose";

/**
 * A file that cannot work. Code keeps its text, so only a command that compiles or runs it can tell, and `grep` cannot.
 * Data is replaced, since reading it is the only way to check it.
 */
export const broken = (path: string, text: string): string =>
  isCode(path) ? `${SYNTAX_ERROR}\n${text}` : `${SYNTAX_ERROR}\n`;

const EQUALITY =
  /equal|_eq\b|\b(eql?|is|same)\s*\(|\.to(Be|Have)(Length)?\(|\bassert\b.*==|^\s*if .*(got|\)) !==? |(^|\s)(\[\[?|test) .* (==?|-eq) /i;
const NEGATION = /not|\b(import|require\(|def|func|fn|function)\b|^\s*(#|\/\/|\*)/i;
/** A string, or a number or truth value that is no part of a name or an index. */
const LITERAL =
  /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<![\w.$]|[\w)\]]\[)(?:\d+(?:\.\d+)?|true|false|True|False)(?![\w.])/g;
const OPPOSITE: Record<string, string> = { true: "false", false: "true", True: "False", False: "True" };

/**
 * Tests that still load and run, but expect other values. Undefined if no line plainly compares with a literal. Each
 * literal of a line changes in its own way, so that `equal(f(2), 2)` fails too.
 */
export function withWrongExpectations(text: string): string | undefined {
  const changed = text.replace(/^.{1,400}$/gm, (line) => {
    if (!EQUALITY.test(line) || NEGATION.test(line)) return line;
    let count = 0;
    return line.replace(LITERAL, (literal) => {
      count++;
      if (/^\d/.test(literal))
        return literal.replace(/^\d+/, (digits) => String(BigInt(digits) + BigInt(count * count)));
      // A string with spaces may be a title or a message, and one character in single quotes a `char`.
      const keeps = /[\s$\\]/.test(literal) || /^'.'$/.test(literal);
      return OPPOSITE[literal] ?? (keeps ? literal : `${literal.slice(0, -1)}${"x".repeat(count)}${literal.at(-1)}`);
    });
  });
  return changed === text ? undefined : changed;
}

const THROW = 'throw new Error("planted on purpose");';
const FAILING_LINE: Record<string, string> = {
  ...Object.fromEntries([".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"].map((extension) => [extension, THROW])),
  ".py": "raise AssertionError",
  ".rb": 'raise "planted on purpose"',
  ".sh": "exit 1",
};

/** Tests that fail only once the code under test has loaded, where the language allows. Otherwise they are `broken`. */
export function withFailingEnd(path: string, text: string): string {
  const line = FAILING_LINE[posix.extname(path)];
  // A script that exits by itself would never reach the line.
  return line && !/\b(exit|exec)\b|main\(/.test(text) ? `${text}\n${line}\n` : broken(path, text);
}
