// A tool declares its input and what it touches. The road does the rest.
import type { z } from "zod";
import type { ToolRequest } from "../../core/policy/decide.js";
import type { Fact, Receipt } from "../../core/protocol/events.js";
import type { ImageBlock } from "../../core/protocol/messages.js";
import type { Task } from "../task/task.js";

export interface Use {
  task: Task;
  receipt: string;
  /** Journaled in one write with the call's result. */
  facts: Fact[];
}

export interface Output extends Partial<Pick<Receipt, "command" | "outcome" | "timedOut" | "seen" | "cwd">> {
  /** What evidence can quote. The road masks it and bounds it. */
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
  start?(input: Input, use: Use): Promise<void>;
  run(input: Input, use: Use): Promise<Output | string>;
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
