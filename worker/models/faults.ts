// Classifies every failure of a call, once, so that nothing downstream reads an error's text.
import { messageOf } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import type { Endpoint } from "./endpoint.js";
import { ModelFault } from "./provider.js";
import { ConnectionFailed, WebPageReturned } from "./transport.js";

/** What both SDKs' `APIError` holds. It has no status if it came as an event in a stream. */
interface ApiError {
  status?: number;
  headers?: Headers;
  error?: unknown;
  type?: string | null;
  code?: string | number | null;
  errorCode?: string | null;
  apiMessage?: string | null;
  message: string;
}

const OVERFLOW =
  /(prompt|input) is too long|context[ _](length|window|size|limit)|maximum (model|prompt) length|max_model_len|input token count.*exceeds|too many (input )?tokens|reduce the length/i;
const UNPAID = /insufficient_quota|spend_limit_reached|credit balance|billing_error/i;
const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^EPROTO$|^ERR_SSL_WRONG_VERSION/;
const STATUS_OF_TYPE = new Map([
  ["invalid_request_error", 400],
  ["authentication_error", 401],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
  ["rate_limit_error", 429],
  ["overloaded_error", 529],
]);

/** `streaming`: part of the reply had arrived. */
export function classifyFailure(error: unknown, endpoint: Endpoint, streaming: boolean): ModelFault {
  const host = new URL(endpoint.url).host;
  // The SDKs wrap what the transport throws.
  const cause = error instanceof Error && error.cause;
  if (cause instanceof WebPageReturned) {
    const message = `${host} answered with a web page. Set ${endpoint.urlFrom} to the API's own address.`;
    return new ModelFault(message, { kind: "setup", began: false });
  }
  if (cause instanceof ConnectionFailed) return connectionFault(cause, host, endpoint);
  if (isApiError(error)) return apiFault(error, endpoint, streaming);
  const message = `The reply from ${host} broke off (${quoted(messageOf(error), endpoint)}).`;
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

const isApiError = (error: unknown): error is ApiError =>
  error instanceof Error && "headers" in error && error.headers !== undefined;

function apiFault(error: ApiError, endpoint: Endpoint, streaming: boolean): ModelFault {
  const { model, key, keyEnv, urlFrom } = endpoint;
  const status = error.status ?? STATUS_OF_TYPE.get(error.type ?? "") ?? (Number(error.code) || 500);
  const detail = error.apiMessage ?? error.message.replace(/^\d{3} /, "");
  const clues = `${detail} ${error.type} ${error.code} ${error.errorCode}`;
  // A gateway that gave up waiting leaves the model running, so the call may be charged.
  const began = streaming || status === 504 || status === 524;
  const fault = (kind: ModelFault["detail"]["kind"], cure = "", more = {}) => {
    const message = `${new URL(endpoint.url).host} answered ${status}: ${quoted(detail, endpoint)}. ${cure}`;
    return new ModelFault(message.trim(), { kind, began, ...more });
  };

  if (status === 402 || UNPAID.test(clues)) return fault("setup", "Add credit or raise the account's spending limit.");
  if (status === 401 || status === 403) {
    if (key) return fault("setup", `Set ${keyEnv} to a valid key that may use ${model.id}.`);
    return fault("setup", `It needs a key: set ${keyEnv ?? `keyEnv for the model ${model.name}`}.`);
  }
  if (status === 404) return fault("setup", `Check the model name ${model.id} and ${urlFrom}.`);
  if (status < 400 || status === 405) return fault("setup", `Set ${urlFrom} to the API's own address.`);
  const throttled = status === 429 || status === 529 || status === 503;
  if (!throttled && (status === 413 || OVERFLOW.test(clues))) return fault("overflow");
  if (throttled || status === 408 || status === 409 || (status >= 499 && status !== 501))
    return fault("transient", "", { throttled, retryAfterMs: retryAfter(error.headers) });
  return fault("fatal");
}

/** Some servers repeat the key that they reject. */
const quoted = (text: string, { key }: Endpoint) =>
  oneLine(key ? text.replaceAll(key, "[key]") : text, 400).replace(/\.$/, "");

function retryAfter(headers: Headers | undefined): number | undefined {
  const [exact, after] = [headers?.get("retry-after-ms"), headers?.get("retry-after")];
  const readings = [
    Number(exact || Number.NaN),
    Number(after || Number.NaN) * 1000,
    Date.parse(after ?? "") - Date.now(),
  ];
  const ms = readings.find(Number.isFinite);
  return ms === undefined ? undefined : Math.min(Math.max(0, Math.ceil(ms)), 2 ** 31 - 1);
}
