// What SessionStart hooks wrote to `CLAUDE_ENV_FILE`. It is kept in the journal, so it outlives a sandbox.
import { shellWord } from "../../core/protocol/names.js";
import { valuesOf } from "../sandboxes.js";
import type { Task } from "../task/task.js";

/** With secrets masked. */
export const preludeOf = ({ brief, state }: Task): string | undefined =>
  brief.prelude ?? ([...state.hooks.preludes.values()].join("\n") || undefined);

/** A command that first reads the prelude, with the values of the task's own variables put back. */
export function withPrelude(task: Task, command: string): string {
  const masked = preludeOf(task);
  if (!masked) return command;
  const values = new Map(Object.entries(valuesOf(task.access.variables, task.worker, task.run)));
  const prelude = masked.replace(/\[(\w+)\]/g, (mask, name) => values.get(name) ?? mask);
  return `eval ${shellWord(prelude)} </dev/null >/dev/null 2>&1; ${command}`;
}
