// The one road for every call: parse, pre-hooks, permission, sandbox, post-hooks, checkpoint, bound the output, journal.
import { SandboxDied } from "../../sandbox/sandbox.js";
import { afterCall, beforeCall } from "../hooks/calls.js";
import { authorise } from "../permissions/authorise.js";
import type { OpenCall } from "../task/calls.js";
import { SANDBOX_RESTARTED } from "../task/recovery.js";
import { Stop } from "../task/signals.js";
import { note, type Task } from "../task/task.js";
import { parseCall } from "./parse.js";
import { bound, checkpoint, type Result, record, refuseCall, tellOfByproducts } from "./result.js";
import { type Output, type Tool, ToolError, type Use } from "./tool.js";

const UNKNOWN =
  "Outcome unknown: this call was interrupted, and it could reach outside the workspace, so it was not run again. Its changes to files are gone. Find out what it did before you repeat it.";

/** A call on its way. */
export interface Trip extends Use {
  call: OpenCall;
  tool: Tool;
  input: unknown;
  /** The input as a hook wrote it, if one did. */
  rewritten?: Record<string, unknown>;
  before: string;
  startedAt: number;
}

/** Takes a call up to the point of running. Gives nothing if it has been answered instead. */
export async function startCall(
  task: Task,
  call: OpenCall,
  found: Tool | undefined,
  held: Tool[],
): Promise<Trip | undefined> {
  task.signal.throwIfAborted();
  // A hook has ended the turn.
  if (task.turn.ending && call.tool !== "Report") throw new Stop(task.turn.ending);
  const use: Use = { task, receipt: call.receipt, facts: [] };
  try {
    const { tool, input } = parseCall(call, found, held);
    const trip: Trip = { ...use, call, tool, input, before: task.state.files.checkpoint.id, startedAt: Date.now() };
    if (call.started && !tool.start) throw new ToolError(UNKNOWN, "unknown");
    if (call.started) return trip;

    await authorise(trip, await beforeCall(trip));
    await tool.start?.(trip.input, trip);
    if (tool.start || tool.reachesOutside?.(task)) {
      task.journal.add(...use.facts.splice(0), { type: "tool.started", receipt: call.receipt, input: trip.rewritten });
      task.box.record();
    }
    return trip;
  } catch (error) {
    const { text, outcome } = await failureOf(use, error);
    task.journal.add(...use.facts);
    refuseCall(task, call, text, outcome);
    return undefined;
  }
}

/** Runs a call. The function that it gives puts the result, its events and its checkpoint in the journal as one. */
export async function finishCall(trip: Trip): Promise<() => void> {
  const { task, tool, input } = trip;
  let result: Result;
  if (!tool.start) await task.journal.flush();
  task.calling = tool.readOnly ? undefined : trip.receipt;
  try {
    const output = await tool.run(input, trip).catch((error: unknown) => failureOf(trip, error));
    result = typeof output === "string" ? { text: output } : output;
    if (tool.writes && task.box.isOpen) tellOfByproducts(trip, result, await checkpoint(task, result));
    await afterCall(trip, result);
    await bound(trip, result);
  } catch (error) {
    result = await failureOf(trip, error);
  } finally {
    task.calling = undefined;
  }
  return () => record(trip, result);
}

/** What the model can act on becomes a result. Anything else leaves the loop. */
async function failureOf({ task, facts }: Use, error: unknown): Promise<Output & Required<Pick<Output, "outcome">>> {
  task.signal.throwIfAborted();
  if (error instanceof ToolError)
    return { text: error.message, outcome: error.outcome, exit: error.outcome === "error" ? 1 : null };
  if (!(error instanceof SandboxDied)) throw error;
  await task.box.close();
  facts.push(note("recovery", SANDBOX_RESTARTED));
  const text =
    "The sandbox died during this call, perhaps of running out of memory or of a signal to its shell. The call's changes are lost.";
  return { text, outcome: "refused", exit: null };
}
