// The first gate: whether a call is tried.
import { findAgent } from "../../core/config.js";
import { type Call, type Decision, decide } from "../../core/grant/decide.js";
import { questionId } from "../../core/ids.js";
import { Park } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { inWorkspace } from "../tools/paths.js";
import type { Trip } from "../tools/road.js";
import { ToolError } from "../tools/tool.js";

const REPEATS = "a third identical call in a row";
export const CARRY_ON = "Do not try to get round this. Go on without it, or report blocked.";

/** The call as rules see it. */
export async function describeCall({ task, tool, input }: Pick<Trip, "task" | "tool" | "input">): Promise<Call> {
  const { reads, writes, ...rest } = tool.access?.(input) ?? {};
  const root = reads || writes ? (await task.box.sandbox()).root : "";
  const placed = (paths?: string[]) => paths?.map((path) => inWorkspace(root, path));
  return { ...rest, tool: tool.name, input: Object(input), reads: placed(reads), writes: placed(writes) };
}

/** Throws a `ToolError` if the call is denied, and `Park` while a person is being asked. */
export async function authorise(trip: Trip): Promise<void> {
  const { task, call, tool, receipt, facts } = trip;
  if (tool.name === "Report") return;
  const { effect, rule, reason } = await judge(trip);
  const decided = { type: "permission.decided", receipt, tool: tool.name, rule } as const;
  const deny = (why: string) => {
    facts.push({ ...decided, effect: "deny", reason: why, input: call.input });
    return new ToolError(`${why} ${rule === REPEATS ? "Try something else." : CARRY_ON}`, "denied");
  };
  if (effect === "allow") return void facts.push({ ...decided, effect });
  if (effect === "deny") throw deny(reason ?? `Denied by ${rule}.`);

  const asks = reason ?? `${rule} needs approval.`;
  if (task.run.approvals === "deny") throw deny(`${asks} Nobody is there to ask, so it is denied.`);
  if (!call.question) {
    const id = questionId(task.id, task.state.calls.questions + 1);
    const question = { id, receipt, tool: tool.name, input: call.input, reason: asks, key: keyOf(task, trip, rule) };
    task.journal.add(
      ...facts.splice(0),
      { ...decided, effect, reason: asks },
      { type: "approval.requested", ...question },
    );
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

async function judge(trip: Trip): Promise<Ruling> {
  const ruling = await judgeCall(trip.task, await describeCall(trip));
  if (ruling.effect !== "allow" || trip.task.state.calls.repeats(trip.call) < 2) return ruling;
  return {
    effect: "ask",
    rule: REPEATS,
    reason: "This same call has just changed nothing and given the same result twice.",
  };
}

/** What the task's rules and grant say of a call. */
export async function judgeCall(task: Task, call: Call): Promise<Ruling> {
  const { effect, rule, from, reason } = await decide(task.grant, call);
  const byRule = { effect, reason, rule: rule ? `${rule} (${from})` : "default" };
  if (effect === "deny") return byRule;

  // An agent has other names, so rules are held against its own.
  const agent = call.tool === "Agent" ? findAgent(task.config, call.name ?? "") : undefined;
  const barred = agent && task.access.whyNotStart(agent.name);
  if (barred) return { effect: "deny", rule: "Agent(...)", reason: barred };
  const hidden = call.reads?.find((path) => task.access.hidden(path));
  if (hidden) return { effect: "deny", rule: "sandbox.hide", reason: `${hidden} is hidden from this task.` };
  // Outside the workspace nothing is kept, and the sandbox decides.
  const unwritable = call.writes?.map((path) => !path.startsWith("/") && task.access.whyNotWrite(path)).find(Boolean);
  if (unwritable) return { effect: "deny", rule: "sandbox.write", reason: unwritable };
  return byRule;
}
