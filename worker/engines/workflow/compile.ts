// Turns a script's text into the code that the WebAssembly engine runs. Nothing here runs any of it.

import { SourceMap } from "node:module";
import { Script as Parsed } from "node:vm";
import type { Workflow } from "../../../core/protocol/workflow.js";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";

type Source = Workflow["scripts"][number];

export interface Compiled {
  name: string;
  file: string;
  /** Its value is a function of `args` and `workflow`. */
  code: string;
  /** The script's line for a place in `code`, if it stands for one. All count from 1. */
  lineAt(line: number, column: number): number | undefined;
}

const EXPORT_DEFAULT = "export default";
/** How many of a script's last `export default`s are tried as its real one. Each try parses it again. */
const MOST_TRIED = 20;

/** Throws a `UsageError` that names the place of a syntax error. */
export async function compile(script: Source): Promise<Compiled> {
  const text = asFunction(script);
  const { transform } = await import("esbuild");
  // The engine does not tell of unhandled rejections. Without `async`, every promise comes from `Promise`, which can.
  const { code, map } = await transform(text, { supported: { "async-await": false }, sourcemap: true }).catch(
    ({ errors: [first] = [], message }) => {
      throw syntaxError(script, first?.location?.line, first?.text ?? message);
    },
  );
  const places = new SourceMap(JSON.parse(map));
  const lineAt = (line: number, column: number) => {
    const entry = places.findEntry(line - 1, column - 1);
    return "originalLine" in entry ? within(script, entry.originalLine + 1) : undefined;
  };
  return { name: script.name, file: script.file, code, lineAt };
}

/** A script is a function's body, but for `export const meta` and `export default`. Its lines keep their numbers. */
function asFunction(script: Source): string {
  const body = script.source.replace(/^#!.*/, "").replace(/^([ \t]*)export(?=\s+const\s+meta\b)/m, "$1");
  // The same words may begin a line of a prompt, and only parsing tells which is which.
  const exports = [...body.matchAll(/^export default\s/gm)].slice(-MOST_TRIED);
  const returning = exports.map(
    ({ index }) => `${body.slice(0, index)}return${body.slice(index + EXPORT_DEFAULT.length)}`,
  );
  let furthest = { line: -1, message: "" };
  for (const one of [body, ...returning]) {
    const text = `(async (args, workflow) => {{${one}\n}})`;
    try {
      new Parsed(text, { filename: "script" });
      return text;
    } catch (error) {
      const { stack = "", message } = error as Error;
      const line = Number(/^script:(\d+)/.exec(stack)?.[1] ?? 1);
      if (line >= furthest.line) furthest = { line, message };
    }
  }
  throw syntaxError(script, furthest.line, furthest.message);
}

/** What a script leaves open is noticed only in the code around it. */
const within = ({ source }: Source, line: number): number => Math.min(line, source.trimEnd().split("\n").length);

const syntaxError = (script: Source, line: number | undefined, message: string): UsageError =>
  new UsageError(oneLine(`${script.file}:${within(script, line ?? 1)}: SyntaxError: ${message}`, 2000));
