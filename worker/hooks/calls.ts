// Hooks on the road: before a call, before a person is asked about it, and after it.
import type { HookEvent } from "../../core/protocol/config.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import { CARRY_ON, describeCall } from "../permissions/authorise.js";
import { note } from "../task/task.js";
import { problemsOf } from "../tools/parse.js";
import type { Result } from "../tools/result.js";
import type { Trip } from "../tools/road.js";
import { ToolError } from "../tools/tool.js";
import { type Fields, fireHooks, type Heard, type Word } from "./fire.js";
import { isHooked } from "./select.js";

/** The most characters of a result that a hook is shown. */
const MOST_SHOWN = 200_000;

/** A guard that knows only Claude Code's tools must not keep an agent from ending its turn. */
const hasHooks = ({ task, tool }: Trip): boolean => tool.name !== "Report" && isHooked(task, tool.name);

/** The call's input as it was written, by the model or last by a hook. */
export const writtenInput = ({ rewritten, call }: Trip): unknown => rewritten ?? call.input;

/** Throws a `ToolError` if a hook refuses the call. Gives the word of one that wants a person asked. */
export async function beforeCall(trip: Trip): Promise<Word | undefined> {
  // A question in the journal holds all that they said.
  if (trip.call.question || !hasHooks(trip)) return undefined;
  return obey(trip, await fire(trip, "PreToolUse")).ask;
}

/** Throws a `ToolError` if a hook answers no. Gives the word of one that answers yes. */
export async function beforeAsking(trip: Trip): Promise<Word | undefined> {
  if (!hasHooks(trip)) return undefined;
  return obey(trip, await fire(trip, "PermissionRequest", { permission_suggestions: [] })).allow;
}

/** Hooks may replace a result's text. Its outcome and exit status are beyond their reach. */
export async function afterCall(trip: Trip, result: Result): Promise<void> {
  const { task, tool, facts, receipt } = trip;
  if (!hasHooks(trip) || result.outcome === "denied") return;
  // Hooks see the files as the call leaves them, which a merge does without the sandbox.
  await task.box.preview(facts.flatMap((fact) => (fact.type === "files.changed" ? fact.changes : [])));

  const success = (result.outcome ?? "ok") === "ok" && !result.exit;
  const output = clipMiddle(task.mask(plain(result.text)), MOST_SHOWN);
  const interrupted = result.timedOut ?? false;
  const shell = tool.name === "Bash" && { stdout: output, stderr: "", interrupted, exit_code: result.exit };
  const event = success ? "PostToolUse" : "PostToolUseFailure";
  const heard = await fire(trip, event, {
    tool_response: { output, success, ...shell },
    duration_ms: Date.now() - trip.startedAt,
    ...(!success && { error: [output, ...(result.notes ?? [])].join("\n").trim(), is_interrupt: interrupted }),
  });
  if (heard.output !== undefined) Object.assign(result, { text: heard.output, images: [] });
  if (heard.block) facts.push(note("hook", `A ${event} hook objects to ${receipt}:\n${heard.block.reason}`));
}

async function fire(trip: Trip, event: HookEvent, more?: Fields): Promise<Heard> {
  const { task, tool, call, receipt, facts } = trip;
  const fields = { tool_name: tool.name, tool_input: Object(writtenInput(trip)), tool_use_id: call.callId, ...more };
  const describe = async (written: unknown) => {
    const input = written === fields.tool_input ? trip.input : tool.input.safeParse(written).data;
    return input === undefined ? undefined : describeCall({ task, tool, input });
  };
  const heard = await fireHooks(task, event, fields, { receipt, describe });
  facts.push(...heard.facts, ...(heard.ending ? [{ type: "turn.stopping" as const, ...heard.ending }] : []));
  return heard;
}

function obey(trip: Trip, heard: Heard): Heard {
  const { tool, receipt, facts } = trip;
  const { block, ending, input } = heard;
  const deny = (rule: string, reason: string) => {
    const denial = { receipt, tool: tool.name, rule, reason, input: writtenInput(trip) };
    facts.push({ type: "permission.decided", effect: "deny", ...denial });
    return new ToolError(`A hook refused this call: ${reason}\n${CARRY_ON}`, "denied");
  };
  if (ending) throw deny(block?.by ?? "a hook", ending.reason);
  if (block) throw deny(block.by, block.reason);
  if (!input) return heard;

  const { data, error } = tool.input.safeParse(input);
  if (error) throw deny("a hook", `It rewrote the input to one that does not fit ${tool.name}:\n${problemsOf(error)}`);
  trip.input = data;
  trip.rewritten = input;
  facts.push(note("hook", `A hook changed the input of ${receipt} to ${oneLine(JSON.stringify(input), 1000)}`));
  return heard;
}
