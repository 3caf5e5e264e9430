// The life of a tool call. The model's request for it is already in the journal. Then:
//
// 1. `prepare` parses its input, runs the PreToolUse hooks, and checks permission, which may park to ask a person.
// 2. `run` runs the tool, captures the files that changed, runs the PostToolUse hooks, and bounds the output.
// 3. `commitResult` stores the call's events, mail, changes and receipt in one write.
//
// Until step 3, whatever a call has to record waits in its `pending` list. So after a crash the journal holds either the
// whole call, or only the request, and the call then runs again on the files as they were. A call that cannot safely run
// twice also commits `tool.started` at the end of step 1. See early-calls.ts for those that start before the reply ends.

import { basename } from "node:path";
import { questionKey } from "../core/policy/approvals.js";
import type { Change } from "../core/protocol/checkpoint.js";
import type { Fact, Receipt } from "../core/protocol/events.js";
import { questionId } from "../core/protocol/ids.js";
import { textBlock } from "../core/protocol/messages.js";
import { handled } from "../core/util/abort.js";
import { clipMiddle, formatList, oneLine, plain } from "../core/util/text.js";
import { OUTPUT_FOLDER, SandboxDied } from "../sandbox/sandbox.js";
import type { HookDecision } from "./hooks/responses.js";
import { isHooked } from "./hooks/select.js";
import { runPermissionHooks, runPostToolHooks, runPreToolHooks, writtenInput } from "./hooks/tool-hooks.js";
import { REMOVE_SECRETS } from "./proof/verdict.js";
import { backgroundCommands } from "./runtime/background.js";
import { changesIn } from "./runtime/journal.js";
import { note } from "./runtime/messages.js";
import type { PermissionDecision } from "./runtime/permissions.js";
import { CARRY_ON, checkPermission } from "./runtime/permissions.js";
import { Park, Stop } from "./runtime/signals.js";
import type { OpenCall } from "./runtime/state/calls.js";
import { callNotRun } from "./runtime/state/calls.js";
import type { Task } from "./runtime/task.js";
import { SANDBOX_RESTARTED } from "./runtime/task-sandbox.js";
import type { ToolInvocation } from "./tools/tool.js";
import {
  describeCall,
  MAX_RESULT,
  parseCall,
  type Tool,
  type ToolContext,
  ToolError,
  type ToolOutput,
} from "./tools/tool.js";
import { refreshTools, toolsOf } from "./toolset.js";

const UNKNOWN =
  "Outcome unknown: this call was interrupted, and it could reach outside the workspace, so it was not run again. Its changes to files are gone. Find out what it did before you repeat it.";
const IS_SUBMODULE = "is a submodule, whose files this run can read but cannot change.";
/** A call that was lost with its sandbox should be made again. While a background command runs, looking again is a way to wait. */
const MOST_REPEATS = { usually: 2, afterLoss: 6, whileWaiting: 30 };
const REPEAT_RULE = "a third identical call in a row";
const REPEATED = "This same call has just changed nothing and given the same result twice.";

export type Result = ToolOutput & Partial<Pick<Receipt, "undone" | "output" | "saved">>;

/** Answers every call that has no result yet. Throws `Park` if one has to wait. */
export async function executeCalls(task: Task): Promise<void> {
  const { open } = task.state.calls;
  if (open.size === 0) return;
  const tools = await toolsOf(task);
  const toolFor = (call: OpenCall) => tools.find(({ name }) => name === call.tool);
  // The reply must be stored before it has any effect. Most calls have none until `run`, which flushes too.
  const actsEarly = (call: OpenCall) => !call.started && (toolFor(call)?.start || isHooked(task, call.tool));
  if ([...open.values()].some(actsEarly)) await task.journal.flush();

  // Calls are prepared in order. Neighbours that only read and have no hooks run together, and any other runs alone.
  const reads: { invocation: ToolInvocation; result: Promise<Result> }[] = [];
  const finishReads = async () => {
    await Promise.allSettled(reads.map(({ result }) => result));
    for (const { invocation, result } of reads.splice(0)) commitResult(invocation, await result);
  };
  try {
    for (const call of [...open.values()]) {
      const tool = toolFor(call);
      if (call.started && tool?.start) continue;
      const concurrent = tool?.readOnly && !isHooked(task, tool.name);
      if (!concurrent) await finishReads();
      const invocation = await prepare(task, call, tools);
      if (!invocation || tool?.start) continue;
      if (concurrent) reads.push({ invocation, result: handled(run(invocation)) });
      else commitResult(invocation, await run(invocation));
    }
  } finally {
    await finishReads();
  }

  // What is still open waits for children. Report goes last, so that it is judged with their work merged.
  // A child that was cut short stops this task, but only once the other children are collected.
  let stop: Stop | undefined;
  const isReport = (call: OpenCall) => Number(toolFor(call)?.endsTurn ?? false);
  for (const call of [...open.values()].sort((a, b) => isReport(a) - isReport(b))) {
    if (stop && isReport(call)) break;
    try {
      const invocation = await prepare(task, call, tools);
      if (invocation) commitResult(invocation, await run(invocation));
    } catch (error) {
      if (!(error instanceof Stop)) throw error;
      stop = error;
    }
  }
  if (stop) throw stop;
  if (!task.turn.ending) await refreshTools(task);
}

/** Gives nothing if the call has been refused, and so already has its result. */
async function prepare(task: Task, call: OpenCall, tools: Tool[]): Promise<ToolInvocation | undefined> {
  task.signal.throwIfAborted();
  // A hook on an earlier call has ended the turn.
  if (task.turn.ending && !tools.find(({ name }) => name === call.tool)?.endsTurn) throw new Stop(task.turn.ending);
  const context: ToolContext = { task, receipt: call.receipt, pending: [] };
  const before = task.state.files.checkpoint.id;
  try {
    const { tool, input } = parseCall(call, tools);
    const invocation: ToolInvocation = { ...context, call, tool, input, before, startedAt: Date.now() };
    if (call.started && !tool.start) throw new ToolError(UNKNOWN, "unknown");
    if (call.started) return invocation;

    await authorize(invocation, await runPreToolHooks(invocation));
    await tool.start?.(invocation.input, invocation);
    if (tool.start || tool.reachesOutside?.(task)) {
      const started: Fact = { type: "tool.started", receipt: call.receipt, input: invocation.rewritten };
      task.commitWithFiles(...context.pending.splice(0), started);
    }
    return invocation;
  } catch (error) {
    const { text, outcome } = await failureResult(context, error);
    commitReceipt(context, callNotRun(call, before, { text: task.mask(text), outcome }));
    return undefined;
  }
}

/** Throws a `ToolError` if the call is denied, and `Park` while a person is being asked. */
async function authorize(invocation: ToolInvocation, hookAsks: HookDecision[]): Promise<void> {
  const { task, call, tool, receipt, pending } = invocation;
  if (tool.endsTurn) return;
  let decision = await decideCall(invocation, hookAsks);
  // Hooks are asked before a person is, and may rewrite the call.
  if (decision.effect === "ask" && !call.question)
    decision = await decideCall(invocation, hookAsks, await runPermissionHooks(invocation));
  const { effect, rule, reason, grounds = [] } = decision;
  const input = writtenInput(invocation);
  const decided = { type: "permission.decided", receipt, tool: tool.name, rule } as const;
  const deny = (why: string) => {
    pending.push({ ...decided, effect: "deny", reason: why, input });
    return new ToolError(`${why} ${rule === REPEAT_RULE ? "Try something else." : CARRY_ON}`, "denied");
  };
  if (effect === "allow") return void pending.push({ ...decided, effect });
  if (effect === "deny") throw deny(reason ?? `Denied by ${rule}.`);

  const asks = [...new Set(grounds.map((ground) => ground.reason))].join(" ");
  if (task.run.approvals === "deny") throw deny(`${asks} Nobody is there to ask, so it is denied.`);
  if (!call.question) {
    const id = questionId(task.id, task.state.calls.questions + 1);
    task.commitWithFiles(
      ...pending.splice(0),
      { ...decided, effect, reason: asks },
      { type: "approval.requested", id, receipt, tool: tool.name, input, reason: asks, key: questionKey(grounds) },
    );
  }
  const answer = task.state.calls.answers.get(call.question ?? "");
  if (!answer) throw new Park("approval");
  if (answer === "no") throw deny(`${asks} ${task.state.calls.refusalOf(call.question ?? "")}`);
  pending.push({ ...decided, effect: "allow", reason: "The user approved it." });
}

/** For a call with no hooks: whether it may run with nobody asked. Only a yes is recorded. */
export async function allowOutright(invocation: ToolInvocation): Promise<boolean> {
  const { receipt, tool, pending } = invocation;
  const { effect, rule } = await decideCall(invocation, []);
  if (effect === "allow") pending.push({ type: "permission.decided", receipt, tool: tool.name, rule, effect });
  return effect === "allow";
}

/** Rules come first. A hook's approval settles only a question that no rule raised. */
async function decideCall(
  invocation: ToolInvocation,
  hookAsks: HookDecision[],
  hookApproval?: HookDecision,
): Promise<PermissionDecision> {
  const { task, call } = invocation;
  const decision = await checkPermission(task, await describeCall(invocation));
  if (hookApproval && decision.effect === "ask")
    task.warn(`The ${hookApproval.by} cannot approve what ${decision.rule} asks about. Only a person can.`);
  const byHooks = hookAsks.map(({ by, reason }) => ({ key: by, reason: `A hook asks for approval: ${reason}` }));
  if (decision.effect !== "allow") return { ...decision, grounds: [...(decision.grounds ?? []), ...byHooks] };
  if (hookApproval) return { effect: "allow", rule: hookApproval.by };
  if (byHooks[0]) return { effect: "ask", rule: byHooks[0].key, grounds: byHooks };
  const ask = (rule: string, reason: string): PermissionDecision => ({
    effect: "ask",
    rule,
    grounds: [{ key: `${rule} ${task.id} ${call.tool}`, reason }],
  });
  if (task.state.calls.repeats(call) >= mostRepeats(task)) return ask(REPEAT_RULE, REPEATED);
  // Hooks do not run again after a park, so the stored question is all that shows that one asked.
  return call.question ? ask("a hook", "A hook asks for approval.") : decision;
}

function mostRepeats({ sandbox, state }: Task): number {
  if (backgroundCommands(sandbox).size > 0) return MOST_REPEATS.whileWaiting;
  return state.calls.lastOutcome === "refused" ? MOST_REPEATS.afterLoss : MOST_REPEATS.usually;
}

export async function run(invocation: ToolInvocation): Promise<Result> {
  const { task, tool, input, receipt } = invocation;
  if (!tool.start) await task.journal.flush();
  task.runningCall = tool.readOnly ? undefined : receipt;
  try {
    const output = await tool.run(input, invocation).catch((error: unknown) => failureResult(invocation, error));
    const result: Result = typeof output === "string" ? { text: output } : output;
    if (tool.writes && task.sandbox.isOpen) await captureChanges(invocation, result);
    await runPostToolHooks(invocation, result);
    await boundOutput(invocation, result);
    return result;
  } catch (error) {
    return await failureResult(invocation, error);
  } finally {
    task.runningCall = undefined;
  }
}

/** What the model can act on becomes a result. Any other error is thrown again. */
async function failureResult(
  { task, pending }: ToolContext,
  error: unknown,
): Promise<ToolOutput & Pick<Receipt, "outcome">> {
  task.signal.throwIfAborted();
  if (error instanceof ToolError)
    return { text: error.message, outcome: error.outcome, exit: error.outcome === "error" ? 1 : null };
  if (!(error instanceof SandboxDied)) throw error;
  await task.sandbox.close();
  pending.push(note("recovery", SANDBOX_RESTARTED));
  const text = `The sandbox died during this call, ${error.why}. The call's changes are lost.`;
  return { text, outcome: "refused", exit: null };
}

const addNote = (result: Result, text: string) => (result.notes = [...(result.notes ?? []), text]);

/** Captures the call's changes, and tells the model of those that it may not expect to be kept or lost. */
async function captureChanges({ task, tool, input }: ToolInvocation, result: Result): Promise<void> {
  const { patch, undone, tooLarge, withheld } = await task.sandbox.capture();
  const [first] = undone;
  if (first) {
    result.undone = undone.slice(0, 100).map(task.mask);
    const workspace = await task.sandbox.workspace();
    const submodule = undone.map((path) => workspace.submoduleOf(path)).find(Boolean);
    const inSubmodule = submodule && task.mask(`${oneLine(submodule, 200)} ${IS_SUBMODULE}`);
    if (inSubmodule) task.warn(`A change was undone. ${inSubmodule} Run Cordon inside it to change it.`);
    const why = task.access.whyNotWrite(first) ?? inSubmodule ?? "Git refuses to check out such a file or link.";
    addNote(
      result,
      `These changes were undone, so this receipt is stale: ${formatList(undone)}. ${why} Put scratch files in /tmp.`,
    );
  }
  if (withheld.length > 0) {
    const files = formatList(task.sandbox.withheld);
    addNote(result, `Not saved, because a granted value is in the content or name: ${files}. ${REMOVE_SECRETS}`);
  }
  for (const path of Object.keys(result.seen ?? {})) {
    if (withheld.some((file) => file.path === path)) continue;
    const kept = path.startsWith("/") || undone.includes(path) || (await task.sandbox.workspace()).has(path);
    if (!kept && !tooLarge.includes(path)) addNote(result, `git ignores ${path}, so it will not be in your result.`);
  }
  if (tooLarge.length > 0) {
    const text = `${formatList(tooLarge)} passed the limit of 100 MB for a file, and will not be handed on.`;
    addNote(result, text);
    task.warn(text);
  }

  // A model seldom knows what a build or a test run leaves behind, and it would land on the branch.
  const command = tool.access?.(input).command;
  if (command === undefined) return;
  const made = patch.changes.flatMap(({ path, before }) => (before || command.includes(basename(path)) ? [] : path));
  if (made.length > 0)
    addNote(result, `New files, which are handed on unless you delete them: ${oneLine(formatList(made, 5), 400)}.`);
}

/** Masks the output. If it is long, keeps its two ends and saves the whole where the agent can read it. */
async function boundOutput({ task, receipt }: ToolInvocation, result: Result): Promise<void> {
  result.text = task.mask(plain(result.text));
  if (result.text.length <= MAX_RESULT) return;
  const whole = Buffer.from(result.text);
  const saved = `${OUTPUT_FOLDER}/${receipt}.txt`;
  Object.assign(result, { text: clipMiddle(result.text, MAX_RESULT), output: task.journal.saveBlob(whole) });
  try {
    await (await task.sandbox.open()).write(saved, whole);
    result.saved = saved;
    addNote(result, `The whole output is in ${saved}.`);
  } catch {
    // The call itself is done, and its output is in the journal.
    addNote(result, "The whole output could not be saved. Ask for less of it.");
  }
}

/** `changes` are the call's own, if they were set aside. */
export function commitResult(invocation: ToolInvocation, result: Result, changes?: Change[]): void {
  const { task, call, receipt, before, startedAt } = invocation;
  const { text, images = [], notes = [], exit = 0, outcome = exit ? "error" : "ok", ...rest } = result;
  const content = [textBlock(text), ...images, textBlock([...notes.map(task.mask), `[${receipt}]`].join("\n"))];
  commitReceipt(
    invocation,
    {
      type: "tool.completed",
      receipt,
      tool: call.tool,
      outcome,
      command: commandOf(invocation),
      before,
      ms: Date.now() - startedAt,
      ...rest,
      exit: exit ?? undefined,
      result: { type: "tool_result", callId: call.callId, content, isError: outcome !== "ok" },
    },
    changes,
  );
}

/** The one write that ends a call. */
function commitReceipt(
  { task, pending }: ToolContext,
  receipt: Omit<Fact<"tool.completed">, "after">,
  changes?: Change[],
): void {
  const writes = [...pending, ...task.sandbox.takeChanges(changes)];
  task.commit(...writes, { ...receipt, after: task.state.files.checkpoint.with(changesIn(writes)).id });
}

/** The command itself, or else the tool and what it was used on. */
function commandOf({ tool, input }: ToolInvocation): string {
  const { command, reads = [], writes = [], url, name } = tool.access?.(input) ?? {};
  const pattern = typeof input === "object" && input !== null && "pattern" in input ? [`"${input.pattern}"`] : [];
  const subject = [...new Set([...pattern, ...reads, ...writes, url ?? name ?? []].flat())].join(" ");
  return command ?? `${tool.name} ${subject}`.trim();
}
