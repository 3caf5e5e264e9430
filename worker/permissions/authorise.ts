// The first gate: whether a call is tried.

import { type Decision, decide, type ToolRequest } from "../../core/policy/decide.js";
import { type Agent, findAgent } from "../../core/protocol/config.js";
import type { Effect } from "../../core/protocol/grant.js";
import { questionId } from "../../core/protocol/ids.js";
import { beforeAsking, writtenInput } from "../hooks/calls.js";
import type { Word } from "../hooks/fire.js";
import { Park } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { inWorkspace } from "../tools/paths.js";
import type { Trip } from "../tools/road.js";
import { ToolError } from "../tools/tool.js";

const REPEATS = "a third identical call in a row";
const REPEATED = "This same call has just changed nothing and given the same result twice.";
export const CARRY_ON = "Do not try to get round this. Go on without it, or report blocked.";

/** The call as rules see it. */
export async function describeCall({ task, tool, input }: Pick<Trip, "task" | "tool" | "input">): Promise<ToolRequest> {
  const { reads, writes, ...rest } = tool.access?.(input) ?? {};
  const root = reads || writes ? (await task.box.sandbox()).root : "";
  const placed = (paths?: string[]) => paths?.map((path) => inWorkspace(root, path));
  return { ...rest, tool: tool.name, input: Object(input), reads: placed(reads), writes: placed(writes) };
}

/** Throws a `ToolError` if the call is denied, and `Park` while a person is being asked. `doubt` is a hook's ask. */
export async function authorise(trip: Trip, doubt?: Word): Promise<void> {
  const { task, call, tool, receipt, facts } = trip;
  if (tool.name === "Report") return;
  let ruling = await judge(trip, doubt);
  // Hooks are asked before a person is, and may rewrite the call.
  if (ruling.effect === "ask" && !call.question) ruling = await judge(trip, doubt, await beforeAsking(trip));
  const { effect, rule, reason } = ruling;
  const input = writtenInput(trip);
  const decided = { type: "permission.decided", receipt, tool: tool.name, rule } as const;
  const deny = (why: string) => {
    facts.push({ ...decided, effect: "deny", reason: why, input });
    return new ToolError(`${why} ${rule === REPEATS ? "Try something else." : CARRY_ON}`, "denied");
  };
  if (effect === "allow") return void facts.push({ ...decided, effect });
  if (effect === "deny") throw deny(reason ?? `Denied by ${rule}.`);

  const asks = reason ?? `${rule} needs approval.`;
  if (task.run.approvals === "deny") throw deny(`${asks} Nobody is there to ask, so it is denied.`);
  if (!call.question) {
    const id = questionId(task.id, task.state.calls.questions + 1);
    const question = { id, receipt, tool: tool.name, input, reason: asks, key: keyOf(task, trip, rule) };
    task.journal.add(
      ...facts.splice(0),
      { ...decided, effect, reason: asks },
      { type: "approval.requested", ...question },
    );
    task.box.record();
  }
  const answer = task.state.calls.answers.get(call.question ?? "");
  if (!answer) throw new Park("approval");
  if (answer === "no") throw deny(`${asks} The user said no.`);
  facts.push({ ...decided, effect: "allow", reason: "The user approved it." });
}

/** "Always" answers for a rule, in the whole run. */
const keyOf = (task: Task, { tool }: Trip, rule: string) =>
  rule === REPEATS ? `${rule} ${task.id} ${tool.name}` : rule;

type Ruling = Decision & { rule: string };

/** Rules come first. A hook's `consent` settles only a question that no rule raised. */
async function judge(trip: Trip, doubt?: Word, consent?: Word): Promise<Ruling> {
  const { task, call } = trip;
  const ruling = await judgeCall(task, await describeCall(trip));
  if (consent && ruling.effect === "ask")
    task.warn(`The ${consent.by} cannot approve what ${ruling.rule} asks about. Only a person can.`);
  if (ruling.effect !== "allow") return ruling;
  if (consent) return { effect: "allow", rule: consent.by };
  if (doubt) return { effect: "ask", rule: doubt.by, reason: `A hook asks for approval: ${doubt.reason}` };
  if (task.state.calls.repeats(call) >= 2) return { effect: "ask", rule: REPEATS, reason: REPEATED };
  // Hooks do not run again after a park, so the question stands for the one that asked.
  return call.question ? { effect: "ask", rule: "a hook", reason: "A hook asks for approval." } : ruling;
}

/** What the task's rules and grant say of a call. */
export async function judgeCall(task: Task, call: ToolRequest): Promise<Ruling> {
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
  const gate = typeof command === "string" && command ? [{ tool: "Bash", input: { command }, command }] : [];
  return [{ ...call, name }, ...gate];
}
