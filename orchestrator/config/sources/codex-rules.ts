// Codex's `prefix_rule(pattern = [...], decision = "...")`. The files are programs, so only literal calls can be read.

import * as z from "zod";
import type { Permissions } from "../../../core/protocol/grant.js";
import { lineAt } from "../../../core/util/text.js";
import type { Opened } from "../files.js";
import { joinPermissions } from "../permissions/rules.js";
import { FileError } from "../read/problem.js";

const STRING = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/.source;
const COMMENT = new RegExp(`(${STRING})|#.*`, "g");
const CALL = new RegExp(`\\bprefix_rule\\s*\\(((?:${STRING}|[^"')])*)\\)`, "g");
const PATTERN = new RegExp(`\\bpattern\\s*=\\s*(\\[(?:${STRING}|[\\s,[\\]])*\\])`);
const DECISION = /\bdecision\s*=\s*["']?(\w*)/;

const Pattern = z.array(z.union([z.string(), z.array(z.string()).min(1)])).min(1);
const MAX_ALTERNATIVES = 1000;

/** Every command that a pattern stands for. Undefined if it is not a literal list. */
function commandsOf(list = ""): string[] | undefined {
  const json = list.replace(new RegExp(`${STRING}|,(?=\\s*\\])`, "g"), (token) =>
    token === "," ? "" : token.startsWith("'") ? JSON.stringify(token.slice(1, -1)) : token,
  );
  let pattern: string[][];
  try {
    pattern = Pattern.parse(JSON.parse(json)).map((words) => [words].flat());
  } catch {
    return undefined;
  }
  if (pattern.reduce((total, words) => total * words.length, 1) > MAX_ALTERNATIVES) return undefined;
  return pattern.reduce((starts, words) => starts.flatMap((start) => words.map((word) => `${start} ${word}`)));
}

/** To allow a command there is to run it outside the sandbox, so only the other decisions carry over. */
export function readPrefixRules({ file, text }: Opened): Permissions {
  const source = text.replace(COMMENT, "$1");
  const parts = [...source.matchAll(CALL)].map(({ 1: call = "", index }): Permissions => {
    const decision = DECISION.exec(call)?.[1] ?? "allow";
    if (decision === "allow") return {};
    const rules = commandsOf(PATTERN.exec(call)?.[1])?.map((command) => `Bash(${command} *)`);
    if (rules && decision === "prompt") return { ask: rules };
    if (rules && decision === "forbidden") return { deny: rules };
    const message = 'This rule cannot be read. Give it a literal list as its pattern, and "prompt" or "forbidden".';
    throw new FileError({ file, line: lineAt(source, index) }, message);
  });
  return joinPermissions(...parts);
}
