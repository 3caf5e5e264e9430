// Whether a call may be tried. What it can then reach is for the sandbox to decide.

import type { Ground } from "../../core/policy/approvals.js";
import { type Decision, decide, type ToolRequest } from "../../core/policy/decide.js";
import { type Agent, findAgent } from "../../core/protocol/config.js";
import type { Effect } from "../../core/protocol/grant.js";
import type { TaskInfo } from "./task-info.js";

export const CARRY_ON = "Do not try to get round this. Go on without it, or report blocked.";

export interface PermissionDecision extends Pick<Decision, "effect" | "reason"> {
  rule: string;
  /** All that a person would have to approve. */
  grounds?: Ground[];
}

/** What the task's rules and grant say of a call. */
export function checkPermission(task: TaskInfo, call: ToolRequest): PermissionDecision {
  const agent = call.tool === "Agent" ? findAgent(task.config, call.name ?? "") : undefined;
  const calls = [call, ...(agent ? impliedBy(call, agent) : [])];
  const decisions = calls.map((one) => ({ ...decide(task.grant, one), command: one.command }));
  const first = (wanted: Effect) => decisions.find((one) => one.effect === wanted);
  const decision: Decision = first("deny") ?? first("ask") ?? first("allow") ?? { effect: "allow" };
  const { effect, reason } = decision;
  const grounds = decisions
    .filter((one) => one.effect === "ask")
    .flatMap((ask) => [ask, ...(ask.others ?? [])].map((one) => groundOf(one, ask.command)));
  const byRule = { effect, reason, rule: ruleOf(decision), grounds };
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

const ruleOf = ({ rule, from }: Decision): string => (rule ? `${rule} (${from})` : "default");

/** A command that cannot be read could be anything, so approving it approves that very text and no rule. */
const groundOf = (ask: Decision, command?: string): Ground =>
  ask.reason
    ? { key: `the command ${JSON.stringify(command)}`, reason: ask.reason }
    : { key: ruleOf(ask), reason: `${ruleOf(ask)} needs approval.` };

/** An agent has other names, so rules are held against its own too. A call's `verify` is a command like any other. */
function impliedBy(call: ToolRequest, { name }: Agent): ToolRequest[] {
  const { verify: command } = call.input;
  const asCommand = typeof command === "string" && command ? [{ tool: "Bash", input: { command }, command }] : [];
  return [{ ...call, name }, ...asCommand];
}
