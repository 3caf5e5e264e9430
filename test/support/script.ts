// The words that a test scripts a model with.
import type { IncomingHttpHeaders } from "node:http";
import type { ScriptedRequest, WireBlock, WireMessage } from "../../interfaces/cli/demo/model-server.js";

export interface Request extends ScriptedRequest {
  /** The name after `@@` in the first user message. */
  script: string;
  /** How many requests with this script and purpose came before. Unlike `step`, it counts retries. */
  seen: number;
  system: string;
  tools: string[];
  /** The body as it was sent, parsed and as text. */
  body: { model: string; max_tokens: number; messages: WireMessage[]; [field: string]: unknown };
  raw: string;
  url: string;
  headers: IncomingHttpHeaders;
  at: number;
  /** Resolves if the client hangs up before the reply is over. */
  aborted: Promise<void>;
}

export interface Streamed {
  blocks: WireBlock[];
  /** In the Messages API's words. */
  stop?: string;
  /** Why it refused, where the API can say. */
  explanation?: string;
  /** What happens in place of the end of the last block. */
  fault?: "broken" | "ended" | "silent" | "overloaded";
  /** The end of the last block, or the fault, waits for this. */
  until?: Promise<unknown>;
  /** Overrides the counts, in the Messages API's words. `null`: none are sent. */
  usage?: Record<string, number> | null;
}

export interface Refused {
  status: number;
  error: string;
  message: string;
  headers: Record<string, string>;
}

export type Content = string | WireBlock | (string | WireBlock)[];
export type Reply = Content | Streamed | Refused;
export type Entry = Reply | ((request: Request) => Reply | Promise<Reply>);
/** Step N of a task whose prompt holds `@@name` gets entry N. The last entry repeats. */
export type Scripts = Record<string, Entry[]>;

export const blocksOf = (content: Content): WireBlock[] =>
  [content].flat().map((block) => (typeof block === "string" ? { type: "text", text: block } : block));

export const call = (name: string, input: unknown = {}): WireBlock => ({ type: "tool_use", name, input });
export const bash = (command: string, more: object = {}) => call("Bash", { command, ...more });
export const agent = (script: string, more: object = {}) =>
  call("Agent", { description: script, prompt: `@@${script}`, ...more });

/** A `completed` report, with one claim for each piece of evidence. */
export function report(summary: string, ...evidence: object[]): WireBlock {
  const claims = evidence.map((one) => ({ text: summary, evidence: [one] }));
  return call("Report", { status: "completed", summary, claims });
}

export const httpError = (status: number, error = "api_error", headers = {}, message = error): Refused => ({
  status,
  error,
  message,
  headers,
});

const faulty =
  (fault: Streamed["fault"]) =>
  (content: Content = "Half a"): Streamed => ({ blocks: blocksOf(content), fault });
/** The connection drops. */
export const brokenStream = faulty("broken");
/** The response ends cleanly, too soon. */
export const endedStream = faulty("ended");
/** The connection stays open and carries nothing more. */
export const silentStream = faulty("silent");
/** An error event arrives. */
export const overloadedStream = faulty("overloaded");

export const stopped = (stop: string, content: Content = []): Streamed => ({ blocks: blocksOf(content), stop });
export const refused = (explanation: string): Streamed => ({ ...stopped("refusal"), explanation });
export const outOfTokens = (content: Content) => stopped("max_tokens", content);

/** An entry that never answers. */
export const hang = (): Promise<never> => new Promise(() => {});

/** An entry that gives the script's Nth request the Nth of these, retries included. The last repeats. */
export const inTurn =
  (...entries: Entry[]): Entry =>
  (request) =>
    play(entries, request.seen, request);

export function play(entries: Entry[], index: number, request: Request): Reply | Promise<Reply> {
  const entry = entries[Math.min(index, entries.length - 1)] ?? [];
  return typeof entry === "function" ? entry(request) : entry;
}

/** An entry that holds its reply back until something has happened. */
export const after =
  (event: () => Promise<unknown>, reply: Reply): Entry =>
  () =>
    event().then(() => reply);
