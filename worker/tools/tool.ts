// A tool declares its input and what it touches. The pipeline does the rest.

import { posix } from "node:path";
import * as z from "zod";
import type { ToolRequest } from "../../core/policy/decide.js";
import type { Receipt } from "../../core/protocol/events.js";
import type { ImageBlock, ToolDefinition } from "../../core/protocol/messages.js";
import { nestsDeeperThan } from "../../core/util/json.js";
import { memo } from "../../core/util/memo.js";
import { formatList, oneLine } from "../../core/util/text.js";
import type { JournalWrite } from "../runtime/journal.js";
import type { OpenCall } from "../runtime/state/calls.js";
import type { Task } from "../runtime/task.js";

/** The most characters of a call's output that enter the context. */
export const MAX_RESULT = 30_000;
/** How deep the objects and lists of a call's input may nest. */
export const MAX_INPUT_DEPTH = 100;

export interface ToolContext {
  task: Task;
  receipt: string;
  /** Events and mail that are committed together with the call's result. */
  pending: JournalWrite[];
}

/** A call that is under way. */
export interface ToolInvocation extends ToolContext {
  call: OpenCall;
  tool: Tool;
  input: unknown;
  /** The input as a hook wrote it, if one did. */
  rewritten?: Record<string, unknown>;
  /** The id of the checkpoint that it started on. */
  before: string;
  startedAt: number;
}

export interface ToolOutput
  extends Partial<Pick<Receipt, "command" | "outcome" | "timedOut" | "seen" | "cwd" | "awaited">> {
  /** What evidence can quote. The pipeline masks it and bounds it. */
  text: string;
  images?: ImageBlock[];
  /** What the model should also know, such as where to read on. */
  notes?: string[];
  /** Default 0. Null: the call did not run to an end, and proves nothing. */
  exit?: number | null;
}

export interface Tool<Input = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The JSON Schema that the model sees, if not that of `input`. */
  schema?: Record<string, unknown>;
  /** The model finds it by searching, and is not sent its definition. */
  deferred?: boolean;
  /** A section of the system prompt, which several tools may share. */
  instructions?: string;
  /** It ends the turn. It goes last in its reply, and no rule or hook can keep an agent from calling it. */
  endsTurn?: boolean;
  /** It changes nothing, so it runs beside others of its kind. */
  readOnly?: boolean;
  /** It can change the workspace, so a checkpoint follows it. */
  writes?: boolean;
  /** It can have effects that no checkpoint holds, so it is never run twice. */
  reachesOutside?(task: Task): boolean;
  /** What rules judge it by, and what its receipt shows. Paths are as the model wrote them. */
  access?(input: Input): Omit<ToolRequest, "tool" | "input">;
  /**
   * For a call that waits. This runs once, in call order. `run` then comes after the reply's other calls, and again
   * after each `Park` that it throws.
   */
  start?(input: Input, context: ToolContext): Promise<void>;
  run(input: Input, context: ToolContext): Promise<ToolOutput | string>;
}

export const defineTool = <Input>(tool: Tool<Input>): Tool<Input> => tool;

/** A failure that the model can act on. Its message says what to do next. */
export class ToolError extends Error {
  override readonly name = "ToolError";

  constructor(
    message: string,
    readonly outcome: Receipt["outcome"] = "error",
  ) {
    super(message);
  }
}

/** A tool as a model is told of it. */
export interface ToolInfo extends ToolDefinition {
  deferred?: boolean;
  instructions?: string;
}

export const definitionOf = memo(
  ({ name, description, input, schema = schemaOf(input) }: Tool): ToolDefinition => ({ name, description, schema }),
);

export const toolInfo = (tool: Tool): ToolInfo => ({
  ...definitionOf(tool),
  deferred: tool.deferred,
  instructions: tool.instructions,
});

/** Without the bounds that cost tokens and say nothing. */
export function schemaOf(input: z.ZodType): Record<string, unknown> {
  const { $schema, ...schema } = z.toJSONSchema(input, {
    io: "input",
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minLength === 1) delete jsonSchema.minLength;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema;
}

/** The call as permission rules see it. */
export async function describeCall({
  task,
  tool,
  input,
}: Pick<ToolInvocation, "task" | "tool" | "input">): Promise<ToolRequest> {
  const { reads, writes, ...rest } = tool.access?.(input) ?? {};
  const root = reads || writes ? (await task.sandbox.open()).root : "";
  const relative = (paths?: string[]) => paths?.map((path) => inWorkspace(root, path));
  return { ...rest, tool: tool.name, input: Object(input), reads: relative(reads), writes: relative(writes) };
}

/** Throws a `ToolError` that tells even a weak model how to correct its call. */
export function parseCall(call: Pick<OpenCall, "tool" | "input">, held: Tool[]): { tool: Tool; input: unknown } {
  const tool = held.find(({ name }) => name === call.tool);
  if (!tool) {
    const names = formatList(
      held.map(({ name }) => name),
      40,
    );
    throw new ToolError(`You have no tool named ${oneLine(call.tool, 80)}. Your tools are ${names}.`, "protocol");
  }
  if (typeof call.input !== "object" || call.input === null) {
    throw new ToolError(
      `The arguments were not one valid JSON object. Call ${tool.name} again with valid JSON.`,
      "protocol",
    );
  }
  const parsed = tool.input.safeParse(call.input);
  const { data, error } = parsed.success ? parsed : tool.input.safeParse(repairInput(call.input, parsed.error));
  if (!error) return { tool, input: data };
  throw new ToolError(
    `The input does not fit ${tool.name}, so nothing ran. Fix it and call again:\n${describeIssues(error)}`,
    "protocol",
  );
}

export const describeIssues = ({ issues }: z.ZodError): string =>
  issues
    .slice(0, 10)
    .map(({ path, message }) => `- ${path.join(".") || "input"}: ${oneLine(message)}`)
    .join("\n");

/** Some models write null for each field that they mean to leave out, and some put a number or a list in quotes. */
function repairInput(input: object, { issues }: z.ZodError): unknown {
  const copy = JSON.parse(JSON.stringify(input), (_key, value) => value ?? undefined);
  for (const { code, path } of issues) {
    const [field = ""] = path;
    if (code !== "invalid_type" || path.length !== 1 || typeof copy[field] !== "string") continue;
    try {
      const unquoted: unknown = JSON.parse(copy[field]);
      if (!nestsDeeperThan(unquoted, MAX_INPUT_DEPTH)) copy[field] = unquoted;
    } catch {
      // It stays as it was, and the model is told what is wrong with it.
    }
  }
  return copy;
}

/** A path inside the sandbox, from one that the model wrote. */
export const absolute = (root: string, path: string): string => posix.resolve(root, path);

/** A path as grants and checkpoints know it: relative to the workspace, or absolute if outside it. */
export function inWorkspace(root: string, path: string): string {
  const full = absolute(root, path);
  if (full === root) return ".";
  return full.startsWith(`${root}/`) ? full.slice(root.length + 1) : full;
}
