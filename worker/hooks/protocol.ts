// Claude Code's hook protocol: what a hook is told, and what its output means.

import * as z from "zod";
import type { ToolRequest } from "../../core/policy/decide.js";
import type { HookEvent } from "../../core/protocol/config.js";
import { type Message, textOf } from "../../core/protocol/messages.js";
import { oneLine } from "../../core/util/text.js";
import { OUTPUT_FOLDER, type Sandbox } from "../../sandbox/sandbox.js";
import type { Task } from "../runtime/task.js";
import { isSubagent, workingFolder } from "../runtime/task-info.js";
import { absolute } from "../tools/tool.js";

/** An event's own part of a hook's input, under Claude Code's names. */
export interface HookFields {
  source?: "startup" | "resume" | "compact";
  reason?: string;
  prompt?: string;
  trigger?: "manual" | "auto";
  custom_instructions?: string;
  compact_summary?: string;
  stop_hook_active?: boolean;
  last_assistant_message?: string;
  tool_name?: string;
  tool_input?: Record<string, unknown>;
  tool_use_id?: string;
  tool_response?: { output: string; success: boolean; [field: string]: unknown };
  duration_ms?: number;
  error?: string;
  is_interrupt?: boolean;
  permission_suggestions?: never[];
}

/** The tool call that an event is about. */
export interface HookedCall {
  receipt: string;
  /** The call as rules would see it with this input. Undefined if that input does not fit the tool. */
  describe(input: unknown): Promise<ToolRequest | undefined>;
}

export interface HookTrigger {
  task: Task;
  event: HookEvent;
  fields: HookFields;
  call?: HookedCall;
}

/** What a handler is given. `signal` aborts when its time is up. */
export interface HandlerCall {
  task: Task;
  event: HookEvent;
  payload: Record<string, unknown>;
  signal: AbortSignal;
}

const TRANSCRIPT = `${OUTPUT_FOLDER}/transcript.jsonl`;
/** Writing it for every call would cost more than the hooks do. */
const WITH_TRANSCRIPT: HookEvent[] = ["Stop", "SubagentStop", "PreCompact", "SessionEnd"];

export async function payloadOf(
  { task, event, fields }: HookTrigger,
  sandbox: Sandbox,
): Promise<HandlerCall["payload"]> {
  const { id, brief, state } = task;
  if (WITH_TRANSCRIPT.includes(event)) {
    // A hook that misses the file says so itself.
    await sandbox.write(TRANSCRIPT, Buffer.from(state.history.messages.map(transcriptLine).join(""))).catch(() => {});
  }
  const path = fields.tool_input?.file_path;
  const file = typeof path === "string" && !fields.tool_name?.startsWith("mcp__") && absolute(sandbox.root, path);
  return {
    session_id: isSubagent(task) ? task.run.id : id,
    transcript_path: TRANSCRIPT,
    cwd: workingFolder(task, sandbox.root),
    permission_mode: "default",
    hook_event_name: event,
    model: brief.model,
    ...(isSubagent(task) && { agent_id: id, agent_type: brief.agent }),
    ...(event === "SubagentStop" && { agent_transcript_path: TRANSCRIPT }),
    ...fields,
    ...(file && { tool_input: { ...fields.tool_input, file_path: file } }),
    ...(file && fields.tool_response && { tool_response: { ...fields.tool_response, filePath: file } }),
  };
}

/** A message as Claude Code's transcripts hold it. */
function transcriptLine({ role, content: blocks }: Message): string {
  const content = blocks.flatMap((block): object | [] => {
    if (block.type === "tool_call") return { ...block, type: "tool_use" };
    if (block.type !== "tool_result") return block.type === "text" ? block : [];
    return { type: block.type, tool_use_id: block.callId, content: textOf(block.content), is_error: block.isError };
  });
  return `${JSON.stringify({ type: role, message: { role, content } })}\n`;
}

/** What one hook or extension answered. A decision is given by its reason, which may be empty. */
export interface HookOutput {
  block?: string;
  ask?: string;
  allow?: string;
  halt?: string;
  context?: string;
  /** For the user. */
  message?: string;
  /** For the trace alone. */
  log?: string;
  input?: Record<string, unknown>;
  output?: string;
  prompt?: string;
  summary?: string;
  prelude?: string;
}

/** A hook gave no usable answer. The message completes "The hook …". */
export class HookFailed extends Error {
  override readonly name = "HookFailed";
}

const text = z.string().optional();
const input = z.record(z.string(), z.unknown()).optional();

const ProtocolOutput = z.object({
  continue: z.boolean().optional(),
  stopReason: text,
  systemMessage: text,
  decision: z.enum(["block", "deny", "approve", "allow"]).optional(),
  reason: text,
  hookSpecificOutput: z
    .object({
      additionalContext: text,
      permissionDecision: z.enum(["allow", "deny", "ask", "defer"]).optional(),
      permissionDecisionReason: text,
      updatedInput: input,
      updatedToolOutput: z.unknown().optional(),
      updatedMCPToolOutput: z.unknown().optional(),
      decision: z
        .object({
          behavior: z.enum(["allow", "deny"]),
          updatedInput: input,
          message: text,
          interrupt: z.boolean().optional(),
        })
        .optional(),
    })
    .optional(),
});
type ProtocolOutput = z.infer<typeof ProtocolOutput>;

export const isJson = (output: string): boolean => output.trimStart().startsWith("{");

/** Throws `HookFailed` if it starts like JSON and is not the protocol's. */
export function readOutput(event: HookEvent, output: string): HookOutput {
  if (!isJson(output)) {
    const forModel = event === "SessionStart" || event === "UserPromptSubmit";
    return forModel ? { context: output.trim() } : { log: output.trim() };
  }
  const { hookSpecificOutput: specific = {}, ...top } = parse(output);
  const { permissionDecision: permission, permissionDecisionReason, decision: answer } = specific;
  const reason = answer?.message ?? permissionDecisionReason ?? top.reason ?? "";
  const said = (...words: string[]) =>
    [top.decision, permission, answer?.behavior].some((word) => word && words.includes(word)) ? reason : undefined;
  const halts = top.continue === false || (answer?.behavior === "deny" && answer.interrupt);
  return {
    block: said("block", "deny"),
    ask: said("ask", "defer"),
    allow: said("allow", "approve"),
    halt: halts ? (top.stopReason ?? reason) : undefined,
    context: specific.additionalContext,
    message: top.systemMessage,
    input: answer?.updatedInput ?? specific.updatedInput,
    output: textIn(specific.updatedToolOutput ?? specific.updatedMCPToolOutput),
  };
}

function parse(output: string): ProtocolOutput {
  let value: unknown;
  try {
    // Scripts often write null for a field that they mean to leave out.
    value = JSON.parse(output, (_key, field) => field ?? undefined);
  } catch {
    throw new HookFailed("printed broken JSON. Make it print one JSON object and nothing else.");
  }
  const { data, error } = ProtocolOutput.safeParse(value);
  if (data) return data;
  const [{ path = [], message = "" } = {}] = error.issues;
  throw new HookFailed(`printed JSON with a bad ${path.join(".")} (${oneLine(message)}). Correct it.`);
}

/** A replaced result may come as text, in the shape of `tool_response`, or as MCP content. */
function textIn(value: unknown): string | undefined {
  if (value === undefined || typeof value === "string") return value;
  if (Array.isArray(value)) return value.map(textIn).join("\n");
  const { stdout, stderr, output, content, text } = Object(value);
  if (typeof stdout === "string") return [stdout, stderr].filter(Boolean).join("\n");
  return textIn(output ?? content ?? text) ?? JSON.stringify(value);
}
