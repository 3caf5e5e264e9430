// What each of a script's calls does. A call is looked at again after every wake, so each first finds what it has begun.

import * as z from "zod";
import { diffText } from "../../../core/git/diff.js";
import { ASK } from "../../../core/protocol/ask.js";
import type { Fact } from "../../../core/protocol/events.js";
import { questionId } from "../../../core/protocol/ids.js";
import type { Outcome } from "../../../core/protocol/report.js";
import { UsageError } from "../../../core/util/errors.js";
import { memo } from "../../../core/util/memo.js";
import { clipMiddle, oneLine } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import type { Child } from "../../runtime/state/children.js";
import { describeIssues } from "../../tools/tool.js";
import type { TaskContext } from "../engine.js";
import { verifyTree } from "../queue/checks.js";
import { AgentCall, canLand, carryOn, commandProblem, land, startAgent, unlanded } from "./agents.js";
import type { Call } from "./script.js";
import { WorkflowState } from "./workflow-state.js";

const DIFF_CHARACTERS = 150_000;

const child = z.string().min(1, "expected a report that attempt() gave");

const Input = z.discriminatedUnion("kind", [
  AgentCall,
  z.object({ kind: z.literal("merge"), child }),
  z.object({ kind: z.literal("diff"), child: child.optional() }),
  z.object({ kind: z.literal("check"), command: z.string().min(1).nullish(), child: child.optional() }),
  z.object({ kind: z.literal("ask"), question: z.string().min(1), text: z.string().max(1_000_000) }),
]);

const parse = memo((input: Call["input"]) => Input.safeParse(input));

export type Result = Omit<Fact<"workflow.settled">, "type" | "key" | "files">;

/** Work that can be done now. It gives the call's result, unless the call must wait again. `since` is when it became due. */
export interface Due {
  since?: number;
  work(): Promise<Result | undefined>;
}

export interface Room {
  /** How many more children may start. */
  left: number;
}

/** A quick way to tell that `attend` would do nothing. That holds for most of a large script's calls, at every wake. */
export function isWaiting({ state }: TaskContext, { key, files }: Call, room: Room): boolean {
  const id = state.own(WorkflowState).children.get(key);
  return id === undefined ? files !== undefined && room.left <= 0 : !state.children.get(id)?.outcome;
}

/** Begins the call if it has not begun. Gives nothing while it waits. Throws a `UsageError`, which is for the script. */
export async function attend(task: TaskContext, call: Call, room: Room): Promise<Due | undefined> {
  const { data: input, error } = parse(call.input);
  if (error)
    throw new UsageError(`${call.input.kind}() cannot take this: ${oneLine(describeIssues(error).slice(2), 600)}`);
  switch (input.kind) {
    case "agent":
    case "attempt": {
      const child = task.state.children.get(task.state.own(WorkflowState).children.get(call.key) ?? "");
      call.files = child ? undefined : (call.files ?? task.state.files.checkpoint);
      if (!child) return void (room.left-- > 0 && startAgent(task, call, input));
      await carryOn(task, child);
      const orFirst = ({ status }: Outcome, value: unknown): Result => {
        const first = status === "completed" && task.state.own(WorkflowState).firstResults.get(call.key);
        return first ? { value: first.value, tokens: first.tokens, usd: first.usd } : { value };
      };
      if (input.kind === "attempt") return returned(child, (outcome) => orFirst(outcome, reportOf(child, outcome)));
      return merged(task, child, (outcome, failure) =>
        failure
          ? { value: null, failed: `${child.id}: ${failure}` }
          : orFirst(outcome, input.options.schema ? outcome.data : outcome.summary),
      );
    }
    case "merge": {
      const child = childNamed(task, input.child);
      await carryOn(task, child);
      return merged(task, child, (_, failure) => ({
        tokens: 0,
        usd: 0,
        error: failure && `${child.id} cannot be merged. ${failure}`,
      }));
    }
    case "diff":
      return { work: async () => ({ value: await diffOf(task, input.child) }) };
    case "check":
      return { work: async () => ({ value: await check(task, input.command ?? task.brief.verify, input.child) }) };
    case "ask":
      return ask(task, call.key, input.question, input.text);
  }
}

function childNamed({ state }: TaskContext, id: string): Child {
  const child = state.children.get(id);
  if (child) return child;
  throw new UsageError(`This workflow has no task ${oneLine(id, 80)}. Pass a report that attempt() gave.`);
}

function returned(
  { outcome, interrupted, returnedAt }: Child,
  resultOf: (outcome: Outcome) => Result,
): Due | undefined {
  if (!outcome || interrupted) return undefined;
  const { outputTokens: tokens, usd } = outcome.usage ?? {};
  return { since: returnedAt, work: async () => ({ tokens, usd, ...resultOf(outcome) }) };
}

/** Lands the child's change first. `failure` says why the child did not complete, or why its change did not land. */
function merged(
  task: TaskContext,
  child: Child,
  resultOf: (outcome: Outcome, failure?: string) => Result,
): Due | undefined {
  const waiting = unlanded(task, child);
  if (waiting) {
    // A change before it in the same round may have been sent back over one of its files.
    const work = async () => void (canLand(task, waiting) && (await land(task, waiting)));
    return canLand(task, waiting) ? { since: child.returnedAt, work } : undefined;
  }
  const dropped = task.state.own(WorkflowState).dropped.get(child.id);
  return returned(child, (outcome) =>
    resultOf(outcome, dropped?.reason ?? (outcome.status === "completed" ? undefined : outcome.reason)),
  );
}

function reportOf({ id }: Child, outcome: Outcome) {
  const { status, reason, summary, claims, risks, next, files, data, verify, proof = null, usage } = outcome;
  return { id, status, reason, summary, claims, risks, next, files, data, verify, proof, usage };
}

/** A child's files and those that it started from, or else the workflow's. */
async function filesOf(task: TaskContext, id?: string) {
  const { origin, checkpoint } = task.state.files;
  if (id === undefined) return { before: await task.blobs.readCheckpoint(origin), after: checkpoint };
  const { outcome } = childNamed(task, id);
  if (!outcome) throw new UsageError(`${id} is at work again. Wait for it first.`);
  return {
    before: await task.blobs.readCheckpoint(outcome.origin),
    after: await task.blobs.readCheckpoint(outcome.checkpoint),
  };
}

async function diffOf(task: TaskContext, id?: string): Promise<string> {
  const { before, after } = await filesOf(task, id);
  const diff = await diffText(after.since(before), (_, { oid }) => task.blobs.read(oid), { binary: false });
  return task.mask(clipMiddle(diff, DIFF_CHARACTERS));
}

async function check(task: TaskContext, command: string | undefined, id?: string) {
  if (command === undefined) return null;
  if (hasHeldOut(task) && command !== task.brief.verify)
    throw new UsageError(
      "Some checks are held out, and only the run's own verify may see them. Call check() with no command.",
    );
  const problem = commandProblem(task, command);
  if (problem) throw new UsageError(problem);
  const { after } = await filesOf(task, id);
  const { verify } = await verifyTree(task, after, id ? [id] : [], command);
  // Output holds times and the like. If a later pass got new words for the same failure, it would pay for new prompts.
  const first = task.state.own(WorkflowState).firstVerdicts.get(`${after.id} ${command}`);
  const { exit, output = "" } = first?.exit === verify.exit ? first : verify;
  return { exit, output: hasHeldOut(task) ? "" : output };
}

function ask(task: TaskContext, key: string, question: string, text: string): Due | undefined {
  const { questions, answers, queued } = task.state.own(WorkflowState);
  if (task.run.approvals === "deny") {
    task.warn(
      `Nobody was there to answer "${oneLine(question, 100)}", so the answer was no. --approvals wait would park it.`,
    );
    return { work: async () => ({ value: { approved: false, text, reply: "" } }) };
  }
  if (!questions.has(key)) {
    const id = questionId(task.id, task.state.calls.questions + 1);
    const [reason, input] = [task.mask(oneLine(question, 1000)), { text: task.mask(text) }];
    // What the user wrote before the question came is their reply to it.
    const reply: Fact[] = queued.length > 0 ? [{ type: "workflow.dequeued" }, replyTo(task, id, queued)] : [];
    task.commit({ type: "approval.requested", id, tool: ASK, input, reason, key }, ...reply);
  }
  const { answer, reason, at } = answers.get(questions.get(key) ?? "") ?? {};
  const value =
    answer === "no"
      ? { approved: false, text, reply: reason ?? "" }
      : { approved: true, text: reason ?? text, reply: "" };
  return answer && { since: at, work: async () => ({ value }) };
}

export function replyTo(task: TaskContext, id: string, messages: { text: string; attached?: string }[]): Fact {
  if (messages.some(({ attached }) => attached))
    task.warn("A reply to a script's question is only text, so what you attached to it was left out.");
  return { type: "approval.answered", id, answer: "no", reason: messages.map(({ text }) => text).join("\n\n") };
}
