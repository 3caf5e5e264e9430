// What a hook is told.
import type { HookEvent } from "../../core/protocol/config.js";
import { type Message, textOf } from "../../core/protocol/messages.js";
import { OUTPUT_FOLDER, type Sandbox } from "../../sandbox/sandbox.js";
import type { Task } from "../task/task.js";
import { absolute } from "../tools/paths.js";
import type { About, Fields } from "./fire.js";
import { isSubagent } from "./select.js";

export interface Occasion {
  task: Task;
  event: HookEvent;
  fields: Fields;
  about?: About;
}

/** What a handler is given. `signal` aborts when its time is up. */
export interface Firing {
  task: Task;
  event: HookEvent;
  payload: Record<string, unknown>;
  signal: AbortSignal;
}

const TRANSCRIPT = `${OUTPUT_FOLDER}/transcript.jsonl`;
/** Writing it for every call would cost more than the hooks do. */
const WITH_TRANSCRIPT: HookEvent[] = ["Stop", "SubagentStop", "PreCompact", "SessionEnd"];

export async function payloadOf({ task, event, fields }: Occasion, sandbox: Sandbox): Promise<Firing["payload"]> {
  const { id, brief, state } = task;
  if (WITH_TRANSCRIPT.includes(event)) {
    // A hook that misses the file says so itself.
    await sandbox.write(TRANSCRIPT, Buffer.from(state.history.messages.map(lineOf).join(""))).catch(() => {});
  }
  const path = fields.tool_input?.file_path;
  const file = typeof path === "string" && !fields.tool_name?.startsWith("mcp__") && absolute(sandbox.root, path);
  return {
    session_id: isSubagent(task) ? task.run.id : id,
    transcript_path: TRANSCRIPT,
    cwd: state.calls.cwd ?? sandbox.root,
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
function lineOf({ role, content: blocks }: Message): string {
  const content = blocks.flatMap((block): object | [] => {
    if (block.type === "tool_call") return { ...block, type: "tool_use" };
    if (block.type !== "tool_result") return block.type === "text" ? block : [];
    return { type: block.type, tool_use_id: block.callId, content: textOf(block.content), is_error: block.isError };
  });
  return `${JSON.stringify({ type: role, message: { role, content } })}\n`;
}
