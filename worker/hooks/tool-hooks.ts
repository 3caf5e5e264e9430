// The hooks around a tool call: before it, before a person is asked about it, and after it.

import type { HookEvent } from "../../core/protocol/config.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import { changesIn } from "../runtime/journal.js";
import { note } from "../runtime/messages.js";
import { CARRY_ON } from "../runtime/permissions.js";
import type { ToolInvocation, ToolOutput } from "../tools/tool.js";
import { describeCall, describeIssues, ToolError } from "../tools/tool.js";
import type { HookFields } from "./protocol.js";
import { type HookDecision, type HookResult, hookEvents } from "./responses.js";
import { runHooks } from "./run-hooks.js";
import { isHooked } from "./select.js";

/** The most characters of a result that a hook is shown. */
const MOST_SHOWN = 200_000;

/** A guard that knows only Claude Code's tools must not keep an agent from ending its turn. */
const hasHooks = ({ task, tool }: ToolInvocation): boolean => !tool.endsTurn && isHooked(task, tool.name);

/** The call's input as it was written, by the model or last by a hook. An MCP tool's fields have the server's names. */
export const writtenInput = ({ rewritten, call, input }: ToolInvocation): unknown =>
  call.tool.startsWith("mcp__") ? input : (rewritten ?? call.input);

/** Throws a `ToolError` if a hook refuses the call. Gives the decisions of those that want a person asked. */
export async function runPreToolHooks(invocation: ToolInvocation): Promise<HookDecision[]> {
  // They ran before the question was asked, and it holds any input that they rewrote.
  if (invocation.call.question || !hasHooks(invocation)) return [];
  return applyDecision(invocation, await runCallHooks(invocation, "PreToolUse")).asks ?? [];
}

/** Throws a `ToolError` if a hook answers no. Gives the decision of one that answers yes. */
export async function runPermissionHooks(invocation: ToolInvocation): Promise<HookDecision | undefined> {
  if (!hasHooks(invocation)) return undefined;
  return applyDecision(invocation, await runCallHooks(invocation, "PermissionRequest", { permission_suggestions: [] }))
    .allow;
}

/** Hooks may replace a result's text. Its outcome and exit status are beyond their reach. */
export async function runPostToolHooks(invocation: ToolInvocation, result: ToolOutput): Promise<void> {
  const { task, tool, pending, receipt } = invocation;
  if (!hasHooks(invocation) || result.outcome === "denied") return;
  // Hooks see the files as the call leaves them, which a merge does without the sandbox.
  await task.sandbox.preview(changesIn(pending));

  const success = (result.outcome ?? "ok") === "ok" && !result.exit;
  const output = clipMiddle(task.mask(plain(result.text)), MOST_SHOWN);
  const interrupted = result.timedOut ?? false;
  const shell = tool.name === "Bash" && { stdout: output, stderr: "", interrupted, exit_code: result.exit };
  const event = success ? "PostToolUse" : "PostToolUseFailure";
  const hooks = await runCallHooks(invocation, event, {
    tool_response: { output, success, ...shell },
    duration_ms: Date.now() - invocation.startedAt,
    ...(!success && { error: [output, ...(result.notes ?? [])].join("\n").trim(), is_interrupt: interrupted }),
  });
  if (hooks.output !== undefined) Object.assign(result, { text: hooks.output, images: [] });
  if (hooks.block) pending.push(note("hook", `A ${event} hook objects to ${receipt}:\n${hooks.block.reason}`));
}

async function runCallHooks(invocation: ToolInvocation, event: HookEvent, more?: HookFields): Promise<HookResult> {
  const { task, tool, call, receipt, pending } = invocation;
  const fields = {
    tool_name: tool.name,
    tool_input: Object(writtenInput(invocation)),
    tool_use_id: call.callId,
    ...more,
  };
  const describe = async (written: unknown) => {
    const input = written === fields.tool_input ? invocation.input : tool.input.safeParse(written).data;
    return input === undefined ? undefined : describeCall({ task, tool, input });
  };
  const hooks = await runHooks(task, event, fields, { receipt, describe });
  pending.push(...hookEvents(hooks));
  return hooks;
}

function applyDecision(invocation: ToolInvocation, hooks: HookResult): HookResult {
  const { tool, receipt, pending } = invocation;
  const { block, ending, input } = hooks;
  const deny = (rule: string, reason: string) => {
    const denial = { receipt, tool: tool.name, rule, reason, input: writtenInput(invocation) };
    pending.push({ type: "permission.decided", effect: "deny", ...denial });
    return new ToolError(`A hook refused this call: ${reason}\n${CARRY_ON}`, "denied");
  };
  if (ending) throw deny(block?.by ?? "a hook", ending.reason);
  if (block) throw deny(block.by, block.reason);
  if (!input) return hooks;

  const { data, error } = tool.input.safeParse(input);
  if (error)
    throw deny("a hook", `It rewrote the input to one that does not fit ${tool.name}:\n${describeIssues(error)}`);
  invocation.input = data;
  invocation.rewritten = input;
  pending.push(note("hook", `A hook changed the input of ${receipt} to ${oneLine(JSON.stringify(input), 1000)}`));
  return hooks;
}
