import type { WireMessage } from "../../interfaces/cli/demo/model-server.js";
import type { Request, Streamed } from "./script.js";

/** One request, as one API reads and answers it. */
export interface Exchange {
  system: string;
  tools: string[];
  /** The history in the Messages API's shape. */
  messages: WireMessage[];
  /** Why the real API would refuse the request. */
  violation: string | undefined;
  /** A refusal that a client cannot foresee, and must recover from. */
  objection?: string;
  overflow(tokens: number, window: number): string;
  /** `ending`: how many of the frames come after the last content. */
  frames(reply: Streamed, usage: Record<string, number>): { frames: string[]; ending: number };
  overloaded: string;
}

/** A Chat Completions server with a vendor's own rules and habits. */
export type Vendor = "azure" | "deepseek" | "gemini" | "groq" | "mistral" | "moonshot" | "openrouter";

export interface DialectOptions {
  thinking: boolean;
  vendor?: Vendor;
}

export type Dialect = (body: Request["body"], raw: string, options: DialectOptions) => Exchange;

/** The first rule that does not hold. */
export const firstBroken = (rules: Record<string, unknown>): string | undefined =>
  Object.keys(rules).find((rule) => !rules[rule]);

export const allDiffer = (items: unknown[]): boolean => new Set(items).size === items.length;

/** `JSON.stringify` escapes a surrogate only if it stands alone. */
export const hasLoneSurrogate = (raw: string): boolean => /(?<!\\)(\\\\)*\\ud[89a-f]/.test(raw);
