// Instruction files: those that load at the start, and those that arrive when a file that they cover is first touched.

import { covers } from "../../core/policy/glob.js";
import type { Rule } from "../../core/protocol/config.js";
import { memo } from "../../core/util/memo.js";
import { estimateTokens } from "../../core/util/text.js";
import { note, type Task } from "../task/task.js";
import { fit, type Section } from "./section.js";

const MOST_TOKENS = { start: 40_000, scoped: 10_000 };

/** A hidden file stays out of the context, and so does whatever it imports. */
function visibleRules({ config: { rules }, access }: Task): Rule[] {
  const hidden = new Set<string>();
  return rules.filter(({ file, importedBy = "" }) => {
    if (access.hidden(file) || hidden.has(importedBy)) hidden.add(file);
    return !hidden.has(file);
  });
}

const framed = ({ file }: Rule, text: string) => `<instructions file="${file}">\n${text.trim()}\n</instructions>`;

export function startRules(task: Task, window: number): Section[] {
  let room = Math.min(MOST_TOKENS.start, window / 4);
  return visibleRules(task)
    .filter(({ paths }) => !paths)
    .map((rule) => {
      const { text, cut } = fit(rule.text, room, rule.file);
      room -= estimateTokens(text);
      if (cut) task.warn(`${rule.file} was cut, since the instruction files together are too long for the context.`);
      return { source: rule.file, text: framed(rule, text), cut };
    });
}

const matcherOf = memo((paths: string[]) => covers(paths));

export function addDueRules(task: Task): void {
  const { touched, keys } = task.state.history;
  if (touched.size === 0) return;
  for (const rule of visibleRules(task)) {
    const key = `rule ${rule.file}`;
    if (!rule.paths || keys.has(key)) continue;
    const path = [...touched].find(matcherOf(rule.paths));
    if (!path) continue;
    const { text } = fit(rule.text, MOST_TOKENS.scoped, rule.file);
    task.journal.add(
      note(rule.file, `These instructions hold for ${path} and files like it.\n${framed(rule, text)}`, key),
    );
  }
}
