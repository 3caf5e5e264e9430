// Extensions get an event before its hooks do, one after another, and each sees the changes that the last one made.
import * as z from "zod";
import { oneLine } from "../../core/util/text.js";
import { quoteHistory } from "../runtime/messages.js";
import type { ExtensionHandlers } from "../tools/extensions/api.js";
import { ExtensionFailed, type LoadedExtension, loadExtensions, runInPool } from "../tools/extensions/pool.js";
import { describeIssues } from "../tools/tool.js";
import type { HookFields, HookOutput, HookTrigger } from "./protocol.js";
import { blocks, type HookResponse } from "./responses.js";

type Name = keyof ExtensionHandlers;

const HANDLER_SECONDS = 10;
const WITHHELD = "The result is withheld, because an extension that must see it first has failed.";

const text = z.string().optional();
const reply = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).nullable();

/** What each function may return. A misspelt key is a failure, or a guard would let through what it meant to block. */
const REPLIES: Record<Name | "command", z.ZodType<HookOutput | null>> = {
  command: z.string().transform((prompt) => ({ prompt })),
  start: reply({ context: text }),
  prompt: reply({ prompt: text, block: text, context: text }),
  call: reply({ input: z.record(z.string(), z.unknown()).optional(), block: text, context: text }),
  result: reply({ text, context: text }).transform((given) => ({ output: given?.text, context: given?.context })),
  compact: reply({ summary: text }),
};

/** Gives their responses, and the event's fields as they left them. */
export async function runExtensionHandlers(
  trigger: HookTrigger,
): Promise<{ responses: HookResponse[]; fields: HookFields }> {
  let { fields } = trigger;
  const responses: HookResponse[] = [];
  const name = nameOf(trigger);
  if (!name) return { responses, fields };
  const all = await loadExtensions(trigger.task);
  const take = (response: HookResponse) => {
    responses.push(response);
    fields = changed(fields, response.output ?? {});
  };

  const [, command = "", args = ""] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(fields.prompt?.trim() ?? "") ?? [];
  const owner = all.find(({ commands }) => Object.hasOwn(commands, command));
  if (owner) take(await runHandler(trigger, owner, "command", ["commands", command], args));
  for (const loaded of all.filter(({ on }) => on[name])) {
    if (responses.some(blocks)) break;
    take(await runHandler(trigger, loaded, name, ["on", name], await eventOf({ ...trigger, fields }, name)));
  }
  return { responses, fields };
}

function nameOf({ event, fields }: HookTrigger): Name | undefined {
  if (event === "SubagentStart" || (event === "SessionStart" && fields.source === "startup")) return "start";
  if (event === "PostToolUse" || event === "PostToolUseFailure") return "result";
  if (event === "UserPromptSubmit") return "prompt";
  return event === "PreToolUse" ? "call" : event === "PreCompact" ? "compact" : undefined;
}

async function eventOf({ task, fields, call }: HookTrigger, name: Name): Promise<object> {
  if (name === "compact") return { history: quoteHistory(task.state.history.messages) };
  if (!call) return { prompt: fields.prompt ?? task.brief.prompt };
  const { tool_name: tool, tool_input: input, tool_response: response } = fields;
  const { reads = [], writes = [] } = (await call.describe(input)) ?? {};
  return { tool, input, reads, writes, ...(response && { text: response.output, failed: !response.success }) };
}

function changed(
  fields: HookFields,
  { prompt = fields.prompt, input = fields.tool_input, output }: HookOutput,
): HookFields {
  const { tool_response: response, error } = fields;
  if (output === undefined || !response) return { ...fields, prompt, tool_input: input };
  const stdout = "stdout" in response ? output : undefined;
  return { ...fields, tool_response: { ...response, output, stdout }, error: error && output };
}

async function runHandler(
  { task }: HookTrigger,
  loaded: LoadedExtension,
  kind: keyof typeof REPLIES,
  path: string[],
  argument: unknown,
): Promise<HookResponse> {
  const { extension, timeout: seconds = HANDLER_SECONDS } = loaded;
  const startedAt = Date.now();
  const failureBlocks = kind === "command" || kind === "prompt" || kind === "call";
  const response = (part: Partial<HookResponse>): HookResponse => ({
    kind: "extension",
    from: extension.file,
    name: path.join("."),
    failureBlocks,
    ms: Date.now() - startedAt,
    ...part,
  });
  try {
    const { value, printed } = await runInPool(task, extension, { path, argument, seconds, signal: task.signal });
    const { data, error } = REPLIES[kind].safeParse(value);
    if (error) throw new ExtensionFailed(`returned what it may not. Correct this: ${oneLine(describeIssues(error))}`);
    return response({ output: { ...data, log: printed } });
  } catch (error) {
    if (!(error instanceof ExtensionFailed)) throw error;
    return response({ failure: error.message, output: kind === "result" ? { output: WITHHELD } : {} });
  }
}
