import { formatList, oneLine } from "../../core/util/text.js";
import { type Child, hasUnmergedChanges } from "../task/children.js";
import { Park } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { type Output, ToolError, type Use } from "../tools/tool.js";
import { collect } from "./collect.js";

export function childOf({ state: { children } }: Task, id: string): Child {
  const child = children.get(id.trim());
  if (child) return child;
  const known =
    formatList(
      children.all.map((one) => one.id),
      30,
    ) || "none";
  throw new ToolError(`You have no child ${oneLine(id, 80)}. Your children: ${known}.`);
}

/** The result of a call that waits for a child. */
export async function awaitChild(child: Child, { task, facts }: Use): Promise<Output> {
  // As evidence, the call stands for work that is done and that this task has.
  const exit = (merging = false) =>
    child.outcome?.status === "completed" && (merging || !hasUnmergedChanges(child)) ? 0 : 1;
  if (child.reported)
    return { text: `${child.id} is ${child.outcome?.status}, and you have its report.`, exit: exit() };
  const collected = await collect(task, child);
  if (!collected) throw new Park("children");
  facts.push(...collected.facts);
  return { text: collected.text, exit: exit(collected.facts.some(({ type }) => type === "subagent.merged")) };
}
