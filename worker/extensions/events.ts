// Extensions hear an event before its hooks do, one after another, and each sees what the last made of it.
import * as z from "zod";
import { oneLine } from "../../core/util/text.js";
import { quoteHistory } from "../context/quote.js";
import type { Fields } from "../hooks/fire.js";
import type { Occasion } from "../hooks/payload.js";
import type { Verdict } from "../hooks/verdict.js";
import { type Answer, refuses } from "../hooks/weigh.js";
import { problemsOf } from "../tools/parse.js";
import type { ExtensionHandlers } from "./api.js";
import { type Loaded, loadExtensions } from "./load.js";
import { ExtensionFailed, runInPool } from "./pool.js";

type Name = keyof ExtensionHandlers;

const HANDLER_SECONDS = 10;
const WITHHELD = "The result is withheld, because an extension that must see it first has failed.";

const text = z.string().optional();
const reply = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).nullable();

/** What each function may return. A misspelt key is a failure, or a guard would let through what it meant to block. */
const REPLIES: Record<Name | "command", z.ZodType<Verdict | null>> = {
  command: z.string().transform((prompt) => ({ prompt })),
  start: reply({ context: text }),
  prompt: reply({ prompt: text, block: text, context: text }),
  call: reply({ input: z.record(z.string(), z.unknown()).optional(), block: text, context: text }),
  result: reply({ text, context: text }).transform((said) => ({ output: said?.text, context: said?.context })),
  compact: reply({ summary: text }),
};

/** Gives their answers, and the event's fields as they left them. */
export async function tellExtensions(occasion: Occasion): Promise<{ answers: Answer[]; fields: Fields }> {
  let { fields } = occasion;
  const answers: Answer[] = [];
  const name = nameOf(occasion);
  if (!name) return { answers, fields };
  const all = await loadExtensions(occasion.task);
  const take = (answer: Answer) => {
    answers.push(answer);
    fields = changed(fields, answer.verdict ?? {});
  };

  const [, command = "", args = ""] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(fields.prompt?.trim() ?? "") ?? [];
  const owner = all.find(({ commands }) => Object.hasOwn(commands, command));
  if (owner) take(await ask(occasion, owner, "command", ["commands", command], args));
  for (const loaded of all.filter(({ on }) => on[name])) {
    if (answers.some(refuses)) break;
    take(await ask(occasion, loaded, name, ["on", name], await eventOf({ ...occasion, fields }, name)));
  }
  return { answers, fields };
}

function nameOf({ event, fields }: Occasion): Name | undefined {
  if (event === "SubagentStart" || (event === "SessionStart" && fields.source === "startup")) return "start";
  if (event === "PostToolUse" || event === "PostToolUseFailure") return "result";
  if (event === "UserPromptSubmit") return "prompt";
  return event === "PreToolUse" ? "call" : event === "PreCompact" ? "compact" : undefined;
}

async function eventOf({ task, fields, about }: Occasion, name: Name): Promise<object> {
  if (name === "compact") return { history: quoteHistory(task.state.history.messages) };
  if (!about) return { prompt: fields.prompt ?? task.brief.prompt };
  const { tool_name: tool, tool_input: input, tool_response: response } = fields;
  const { reads = [], writes = [] } = (await about.describe(input)) ?? {};
  return { tool, input, reads, writes, ...(response && { text: response.output, failed: !response.success }) };
}

function changed(fields: Fields, { prompt = fields.prompt, input = fields.tool_input, output }: Verdict): Fields {
  const { tool_response: response, error } = fields;
  if (output === undefined || !response) return { ...fields, prompt, tool_input: input };
  const stdout = "stdout" in response ? output : undefined;
  return { ...fields, tool_response: { ...response, output, stdout }, error: error && output };
}

async function ask(
  { task }: Occasion,
  loaded: Loaded,
  kind: keyof typeof REPLIES,
  path: string[],
  argument: unknown,
): Promise<Answer> {
  const { extension, timeout: seconds = HANDLER_SECONDS } = loaded;
  const startedAt = Date.now();
  const guards = kind === "command" || kind === "prompt" || kind === "call";
  const answer = (part: Partial<Answer>): Answer => ({
    kind: "extension",
    from: extension.file,
    name: path.join("."),
    guards,
    ms: Date.now() - startedAt,
    ...part,
  });
  try {
    const { value, printed } = await runInPool(task, extension, { path, argument, seconds, signal: task.signal });
    const { data, error } = REPLIES[kind].safeParse(value);
    if (error) throw new ExtensionFailed(`returned what it may not. Correct this: ${oneLine(problemsOf(error))}`);
    return answer({ verdict: { ...data, log: printed } });
  } catch (error) {
    if (!(error instanceof ExtensionFailed)) throw error;
    return answer({ failure: error.message, verdict: kind === "result" ? { output: WITHHELD } : {} });
  }
}
