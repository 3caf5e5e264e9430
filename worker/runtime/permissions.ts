// Whether a call may be tried. What it can then reach is for the sandbox to decide.

import { type Decision, decide, type ToolRequest } from "../../core/policy/decide.js";
import { type Agent, findAgent } from "../../core/protocol/config.js";
import type { Effect } from "../../core/protocol/grant.js";
import type { TaskInfo } from "./task-info.js";

export const CARRY_ON = "Do not try to get round this. Go on without it, or report blocked.";

export type PermissionDecision = Decision & { rule: string };

/** What the task's rules and grant say of a call. */
export async function checkPermission(task: TaskInfo, call: ToolRequest): Promise<PermissionDecision> {
  const agent = call.tool === "Agent" ? findAgent(task.config, call.name ?? "") : undefined;
  const own = await decide(task.grant, call);
  const implied = await Promise.all((agent ? impliedBy(call, agent) : []).map((one) => decide(task.grant, one)));
  const first = (wanted: Effect) => [own, ...implied].find((one) => one.effect === wanted);
  const { effect, rule, from, reason } = first("deny") ?? first("ask") ?? own;
  const byRule = { effect, reason, rule: rule ? `${rule} (${from})` : "default" };
  if (effect === "deny") return byRule;

  const barred = agent && task.access.whyNotStart(agent.name);
  if (barred) return { effect: "deny", rule: "Agent(...)", reason: barred };
  const hidden = call.reads?.find((path) => task.access.hidden(path));
  if (hidden) return { effect: "deny", rule: "sandbox.hide", reason: `${hidden} is hidden from this task.` };
  // Outside the workspace nothing is kept, and the sandbox decides.
  const unwritable = call.writes?.map((path) => !path.startsWith("/") && task.access.whyNotWrite(path)).find(Boolean);
  if (unwritable) return { effect: "deny", rule: "sandbox.write", reason: unwritable };
  return byRule;
}

/** An agent has other names, so rules are held against its own too. A call's `verify` is a command like any other. */
function impliedBy(call: ToolRequest, { name }: Agent): ToolRequest[] {
  const { verify: command } = call.input;
  const asCommand = typeof command === "string" && command ? [{ tool: "Bash", input: { command }, command }] : [];
  return [{ ...call, name }, ...asCommand];
}
