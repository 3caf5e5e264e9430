// What the author of an extension writes against.

/** A function may also return nothing, or a promise. */
// biome-ignore lint/suspicious/noConfusingVoidType: a handler that only watches needs no return statement.
type Handler<Event, Reply> = (event: Event, context: ExtensionContext) => Reply | void | Promise<Reply | void>;

export interface ExtensionContext {
  run: string;
  task: string;
  agent: string;
  /** The variables that the task is granted. */
  env: Record<string, string>;
}

export interface ExtensionToolContext extends ExtensionContext {
  /** Runs a command in the task's sandbox, at the top of its workspace. */
  bash(command: string, options?: { stdin?: string }): Promise<{ exit: number; output: string }>;
}

export interface ExtensionTool {
  description: string;
  /** A JSON Schema of type `object`, or a zod object. Default: no fields. */
  input?: object;
  /** Gives the result's text. To fail, throw. */
  run(input: Record<string, unknown>, context: ExtensionToolContext): string | Promise<string>;
}

export interface ExtensionCall {
  tool: string;
  input: Record<string, unknown>;
  /** The paths that a file tool would touch: relative to the workspace, or absolute if outside it. */
  reads: string[];
  writes: string[];
}

/** `context` is text for the model, and `block` is the reason for a refusal. */
export interface ExtensionHandlers {
  /** A task starts. */
  start?: Handler<{ prompt: string }, { context?: string }>;
  /** The user's prompt, or a later message. If this fails, that is refused. */
  prompt?: Handler<{ prompt: string }, { prompt?: string; block?: string; context?: string }>;
  /** Before a call. If this fails, the call is refused. */
  call?: Handler<ExtensionCall, { input?: Record<string, unknown>; block?: string; context?: string }>;
  /** After a call. If this fails, the result's text is withheld. */
  result?: Handler<ExtensionCall & { text: string; failed: boolean }, { text?: string; context?: string }>;
  /** Before a compaction. A `summary` is used in place of the model's. */
  compact?: Handler<{ history: string }, { summary?: string }>;
}

/** An extension file's default export. */
export interface ExtensionDefinition {
  tools?: Record<string, ExtensionTool>;
  /** Each turns `/name arguments` into a prompt. */
  commands?: Record<string, (args: string, context: ExtensionContext) => string | Promise<string>>;
  on?: ExtensionHandlers;
  /** Seconds for any one function. Default: 120 for a tool, 10 for the others. */
  timeout?: number;
}

/** Gives an extension its types. */
export const defineExtension = (extension: ExtensionDefinition): ExtensionDefinition => extension;
