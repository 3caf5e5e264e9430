// What one hook's output means, in Claude Code's protocol.
import * as z from "zod";
import type { HookEvent } from "../../core/protocol/config.js";
import { oneLine } from "../../core/util/text.js";

/** What one listener said. A decision is given by its reason, which may be empty. */
export interface Verdict {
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

/** A hook gave no verdict. The message completes "The hook …". */
export class HookFailed extends Error {
  override readonly name = "HookFailed";
}

const text = z.string().optional();
const input = z.record(z.string(), z.unknown()).optional();

const Output = z.object({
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
type Output = z.infer<typeof Output>;

export const isJson = (output: string): boolean => output.trimStart().startsWith("{");

/** Throws `HookFailed` if it starts like JSON and is not the protocol's. */
export function readOutput(event: HookEvent, output: string): Verdict {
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

function parse(output: string): Output {
  let value: unknown;
  try {
    // Scripts often write null for a field that they mean to leave out.
    value = JSON.parse(output, (_key, field) => field ?? undefined);
  } catch {
    throw new HookFailed("printed broken JSON. Make it print one JSON object and nothing else.");
  }
  const { data, error } = Output.safeParse(value);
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
