// Classifies every failure of a call, once, so that nothing downstream reads an error's text.

import type { RefusedPart } from "../../core/protocol/messages.js";
import { messageOf } from "../../core/util/errors.js";
import { isRecord } from "../../core/util/json.js";
import { oneLine } from "../../core/util/text.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import { SignInFailed } from "./credentials.js";
import { type Endpoint, KEY_HELPER } from "./endpoint.js";
import { hasImage } from "./history.js";
import { ModelFault, type ModelRequest } from "./provider.js";
import { ConnectionFailed, ErrorReturned, WebPageReturned } from "./transport.js";

/** An error that an API sent, in whatever shape. */
export interface ApiError {
  status: number;
  /** Its words, for people. */
  detail: string;
  /** Its words, types and codes, to be searched. */
  clues: string;
  headers?: Headers;
}

export interface FailedCall {
  endpoint: Endpoint;
  request: ModelRequest;
  /** Part of the reply had arrived. */
  streaming: boolean;
  mask(text: string): string;
}

const OVERFLOW =
  /(prompt|input) is too long|context[ _](length|window|size|limit)|maximum (model|prompt) length|max_model_len|input token count.*exceeds|too many (input )?tokens|reduce the length|exceeded model token limit/i;
const UNPAID = /insufficient_quota|spend_limit_reached|credit balance|billing_error/i;
const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^EPROTO$|^ERR_SSL_WRONG_VERSION/;
/** For an error that came as an event in a stream. */
const STATUS_OF_TYPE: [RegExp, number][] = [
  [/overloaded/, 529],
  [/serviceUnavailable/, 503],
  [/rate_limit|throttling|slow_down/, 429],
  [/authentication_error/, 401],
  [/permission_error/, 403],
  [/not_found_error/, 404],
  [/request_too_large/, 413],
  [/invalid_|validationException|context_length_exceeded/, 400],
];
/** Mistakes in the set-up that an API reports as a bad request. */
const CURES: [RegExp, string][] = [
  [/anthropic-workspace-id/i, 'Set ANTHROPIC_CUSTOM_HEADERS to "anthropic-workspace-id: ID", or use a scoped key.'],
  [/use \/v1\/responses|only supported in v1\/responses/i, "Give its entry `provider: openai-responses`."],
  [/model identifier is invalid|on-demand throughput/i, "Name an inference profile that your AWS region has."],
  [/does not support tools|enable-auto-tool-choice|--jinja/i, "Use a model and a server that can call tools."],
];

/** An error and those behind it. The SDKs wrap what the transport throws. */
const causesOf = (error: unknown): unknown[] => (error instanceof Error ? [error, ...causesOf(error.cause)] : []);

export function apiErrorOf(error: unknown): ApiError | undefined {
  const returned = causesOf(error).find((cause) => cause instanceof ErrorReturned);
  // An SDK throws a stream's error event itself, if it knows the shape.
  const event = error instanceof Error && "headers" in error && error.headers && "error" in error && error.error;
  if (!returned && !event) return undefined;
  const layers = layersOf(returned ? returned.body : event);
  const detail = layers.map(({ message }) => message).findLast((text) => typeof text === "string" && text.trim());
  const codes = layers.flatMap(({ type, code, status, param, details }) => [type, code, status, param, details]);
  const labels = JSON.stringify(codes.filter(Boolean));
  const stated = codes.map(Number).find((code) => code >= 400 && code < 600);
  const status = returned?.status ?? stated ?? STATUS_OF_TYPE.find(([type]) => type.test(labels))?.[1] ?? 500;
  const words = String(detail ?? (layers.length > 0 ? JSON.stringify(layers.at(-1)) : "no reason was given"));
  return { status, detail: words, clues: `${words} ${labels}`, headers: returned?.headers };
}

/** From the outside in. Gemini puts its error in a list, and gateways put the provider's inside their own, as text. */
function layersOf(body: unknown, depth = 0): Record<string, unknown>[] {
  if (depth > 8) return [];
  if (Array.isArray(body)) return layersOf(body[0], depth + 1);
  if (typeof body === "string") {
    try {
      return layersOf(JSON.parse(body), depth + 1);
    } catch {
      return body.trim() ? [{ message: body }] : [];
    }
  }
  if (!isRecord(body)) return [];
  const raw = isRecord(body.metadata) ? body.metadata.raw : undefined;
  return [body, ...layersOf(raw ?? body.error ?? body.message ?? body.Message ?? body.detail, depth + 1)];
}

export function classifyFailure(error: unknown, call: FailedCall): ModelFault {
  const { endpoint, mask } = call;
  const host = new URL(endpoint.url).host;
  for (const cause of causesOf(error)) {
    if (cause instanceof SignInFailed) return new ModelFault(mask(cause.reason), { kind: "setup", began: false });
    if (cause instanceof ConnectionFailed) return connectionFault(cause, host, endpoint);
    if (cause instanceof WebPageReturned) {
      const message = `${host} answered with a web page. Set ${endpoint.urlFrom} to the API's own address.`;
      return new ModelFault(message, { kind: "setup", began: false });
    }
  }
  const sent = apiErrorOf(error);
  if (sent) return apiFault(sent, call);
  const message = `The reply from ${host} broke off (${quoted(mask(messageOf(error)))}).`;
  return new ModelFault(message, { kind: "transient", began: true });
}

function connectionFault({ reason, sent }: ConnectionFailed, host: string, { urlFrom, proxy }: Endpoint): ModelFault {
  if (UNTRUSTED.test(reason)) {
    const cure = `Check ${urlFrom}, or name its authority's certificate in NODE_EXTRA_CA_CERTS.`;
    return new ModelFault(`No secure connection to ${host} (${reason}). ${cure}`, { kind: "setup", began: false });
  }
  if (/^the proxy answered 40[137]/.test(reason)) {
    const cure = "Check the user and password in HTTPS_PROXY, or list the host in NO_PROXY.";
    return new ModelFault(`Cannot reach ${host} (${reason}). ${cure}`, { kind: "setup", began: false });
  }
  const message = `No answer from ${host} (${reason}). Check ${proxy ? "HTTPS_PROXY" : "the network"} and ${urlFrom}.`;
  return new ModelFault(message, { kind: "transient", began: sent });
}

function apiFault({ status, detail, clues, headers }: ApiError, call: FailedCall): ModelFault {
  const { endpoint, request, streaming, mask } = call;
  const { model, urlFrom } = endpoint;
  // A gateway that gave up waiting leaves the model running, so the call may be charged.
  const began = streaming || status === 504 || status === 524;
  const fault = (kind: ModelFault["detail"]["kind"], cure = "", more: Partial<ModelFault["detail"]> = {}) => {
    const message = `${new URL(endpoint.url).host} answered ${status}: ${quoted(mask(detail))}. ${cure}`;
    return new ModelFault(message.trim(), { kind, began, ...more });
  };

  if (status === 402 || UNPAID.test(clues)) return fault("setup", "Add credit or raise the account's spending limit.");
  if (status === 401 || status === 403 || /API key (not valid|expired)|valid API key/.test(clues))
    return fault("setup", keyCure(endpoint));
  const throttled = status === 429 || status === 529 || status === 503;
  if (!throttled) {
    if (status === 413 || OVERFLOW.test(clues)) return fault("overflow");
    const cure = CURES.find(([pattern]) => pattern.test(clues))?.[1];
    if (cure) return fault("setup", cure);
    const part = refusedPart(status, clues, request);
    if (part) return fault("fatal", "", { part });
  }
  if (status === 404) return fault("setup", `Check the model name ${model.id} and ${urlFrom}.`);
  if (status < 400 || status === 405) return fault("setup", `Set ${urlFrom} to the API's own address.`);
  // Bedrock answers 424 when the model behind it failed.
  if (throttled || [408, 409, 424].includes(status) || (status >= 499 && status !== 501))
    return fault("transient", "", { throttled, retryAfterMs: retryAfter(headers) });
  const hasHistory = request.purpose === "step" && request.messages.length > 1;
  return fault("fatal", hasHistory ? "If the history is at fault, `cordon send TASK /compact` replaces it." : "");
}

function keyCure({ model, env, keyEnv, cloudSignIn }: Endpoint): string {
  if (cloudSignIn) return `Sign in to ${model.provider} again, as someone who may use ${model.id}.`;
  if (keyEnv === KEY_HELPER) return `Have the key helper print a valid key that may use ${model.id}.`;
  if (keyEnv && env[keyEnv]) return `Set ${keyEnv} to a valid key that may use ${model.id}.`;
  return `It needs a key: set ${keyEnv ?? `keyEnv for the model ${model.name}`}.`;
}

/** A task cannot end well without these. */
const ESSENTIAL_TOOLS = ["Report", "Verdict"];
const NO_VISION = /support(s|ed)? (image|vision|multimodal)|image input|not (a )?multimodal/i;
const SCHEMA =
  /input_schema|schema for function|function[._]?(declarations|parameters)|tools[.[]\d+.*(parameters|schema)/i;
const THINKING = /thinking|signature|reasoning(?![._]effort)|encrypted.content|non-whitespace text/i;

/** The part of a request that an error blames, if the task can do without it. */
function refusedPart(status: number, clues: string, { messages, tools }: ModelRequest): RefusedPart | undefined {
  // OpenRouter answers 404 to an image that no route takes, and llama.cpp answers 500.
  if (NO_VISION.test(clues) && messages.some(hasImage)) return { kind: "images" };
  if (status !== 400 && status !== 422) return undefined;
  if (SCHEMA.test(clues)) {
    const index = /function_?declarations\[(\d+)/i.exec(clues)?.[1] ?? /tools[.[](\d+)/.exec(clues)?.[1];
    const blamed = tools[Number(index)] ?? tools.find(({ name }) => clues.includes(`function '${name}'`));
    // If the error names no tool, those whose schemas Cordon did not write are the suspects.
    const suspects = blamed ? [blamed] : tools.filter(({ name }) => name.startsWith("mcp__"));
    const names = suspects.map(({ name }) => name).filter((name) => !ESSENTIAL_TOOLS.includes(name));
    return names.length > 0 ? { kind: "tools", names } : undefined;
  }
  if (/image/i.test(clues) && messages.some(hasImage)) return { kind: "images" };
  const hasThinking = messages.some(({ content }) => content.some(({ type }) => type === "thinking"));
  return THINKING.test(clues) && hasThinking ? { kind: "thinking" } : undefined;
}

const quoted = (text: string) => oneLine(text, 400).replace(/\.$/, "");

function retryAfter(headers: Headers | undefined): number | undefined {
  const [exact, after] = [headers?.get("retry-after-ms"), headers?.get("retry-after")];
  const readings = [
    Number(exact || Number.NaN),
    Number(after || Number.NaN) * 1000,
    Date.parse(after ?? "") - Date.now(),
  ];
  const ms = readings.find(Number.isFinite);
  return ms === undefined ? undefined : Math.min(Math.max(0, Math.ceil(ms)), LONGEST_TIMER_MS);
}
