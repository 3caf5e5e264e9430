// Each service's door: its path, how it wants to be signed in to, the shape of its errors, and its stream's encoding.
import { createHash, createHmac } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { EventStreamCodec } from "@smithy/eventstream-codec";
import type { Dialect, Vendor } from "./dialect.js";
import { chatDialect } from "./dialect-chat.js";
import { messagesDialect } from "./dialect-messages.js";
import { responsesDialect } from "./dialect-responses.js";
import type { Refused, Request } from "./script.js";

export interface Route {
  dialect?: Dialect;
  admits(incoming: IncomingMessage, raw: string, key: string): boolean;
  unauthorized: number;
  /** The body as the dialect has it. Throws if the service would refuse it. */
  read(body: Request["body"], incoming: IncomingMessage): Request["body"];
  refuse(response: ServerResponse, refusal: Refused): void;
  streamType: string;
  /** From server-sent events. */
  encode(frames: string[]): string | Buffer;
}

const errorsAs =
  (shape: (refusal: Refused) => unknown): Route["refuse"] =>
  (response, refusal) =>
    void response
      .writeHead(refusal.status, { "content-type": "application/json", ...refusal.headers })
      .end(JSON.stringify(shape(refusal)));

const anthropicError = ({ error: type, message }: Refused) => ({ type: "error", error: { type, message } });
const openaiError = ({ error: type, message }: Refused) => ({ error: { message, type, param: null, code: null } });
const googleError = ({ status: code, error: status, message }: Refused) => [{ error: { code, message, status } }];
const openrouterError = (refusal: Refused) => ({
  error: {
    code: refusal.status,
    message: "Provider returned error",
    metadata: { raw: JSON.stringify(anthropicError(refusal)), provider_name: "Anthropic" },
  },
});

const hasBearer: Route["admits"] = ({ headers }, _, key) => headers.authorization === `Bearer ${key}`;

const anthropic: Route = {
  dialect: messagesDialect,
  // The older header goes with the older version.
  admits: (incoming, raw, key) =>
    hasBearer(incoming, raw, key) ||
    (incoming.headers["anthropic-version"] === "2023-06-01" && incoming.headers["x-api-key"] === key),
  unauthorized: 401,
  read(body, { headers }) {
    if (!headers["anthropic-version"]) throw new Error("anthropic-version: header is required");
    return body;
  },
  refuse: errorsAs(anthropicError),
  streamType: "text/event-stream",
  encode: (frames) => frames.join(""),
};

const BEDROCK_PATH = /^\/model\/([^/]+)\/invoke-with-response-stream$/;
const VERTEX_PATH =
  /^\/v1\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/([^/]+):streamRawPredict$/;

/** A cloud takes the model in the path, and the version in the body. */
const readAt =
  (path: RegExp, ...forbidden: string[]): Route["read"] =>
  (body, { url = "" }) => {
    const extra = forbidden.find((field) => field in body);
    if (extra) throw new Error(`${extra}: Extra inputs are not permitted`);
    if (!body.anthropic_version) throw new Error("anthropic_version: Field required");
    return { ...body, model: decodeURIComponent(path.exec(url)?.[1] ?? "") };
  };

const bedrock: Route = {
  dialect: messagesDialect,
  admits: (incoming, raw, key) => hasBearer(incoming, raw, key) || isSigned(incoming, raw, key),
  unauthorized: 403,
  read: readAt(BEDROCK_PATH, "model", "stream"),
  refuse: errorsAs(({ message }) => ({ message })),
  streamType: "application/vnd.amazon.eventstream",
  encode: (frames) => Buffer.concat(frames.map(binaryFrame)),
};

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

function binaryFrame(frame: string): Uint8Array {
  const data = frame.slice(frame.indexOf("data: ") + 6).trim();
  const { error } = JSON.parse(data);
  const [kind, payload] = error
    ? [{ ":message-type": "exception", ":exception-type": "serviceUnavailableException" }, { message: error.message }]
    : [{ ":message-type": "event", ":event-type": "chunk" }, { bytes: Buffer.from(data).toString("base64") }];
  const headers = Object.entries({ ...kind, ":content-type": "application/json" });
  return codec.encode({
    headers: Object.fromEntries(headers.map(([name, value]) => [name, { type: "string", value }])),
    body: Buffer.from(JSON.stringify(payload)),
  });
}

/** AWS Signature Version 4, worked out from the request as it arrived. */
function isSigned({ method, url = "", headers }: IncomingMessage, raw: string, secret: string): boolean {
  const form =
    /^AWS4-HMAC-SHA256 Credential=\w+\/(\d{8}\/[\w-]+\/bedrock\/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$/;
  const [, scope, signed, signature] = form.exec(headers.authorization ?? "") ?? [];
  if (!scope) return false;
  const sha = (text: string) => createHash("sha256").update(text).digest("hex");
  const lines = signed.split(";").map((name) => `${name}:${headers[name]}\n`);
  const path = url.split("/").map(encodeURIComponent).join("/");
  const canonical = [method, path, "", lines.join(""), signed, sha(raw)].join("\n");
  const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha(canonical)].join("\n");
  const sign = (key: Buffer, part: string) => createHmac("sha256", key).update(part).digest();
  return [...scope.split("/"), text].reduce(sign, Buffer.from(`AWS4${secret}`)).toString("hex") === signature;
}

const vertex: Route = {
  ...anthropic,
  admits: hasBearer,
  read: readAt(VERTEX_PATH, "model"),
  refuse: errorsAs(googleError),
};

const foundry: Route = {
  ...anthropic,
  admits: (incoming, raw, key) => incoming.headers["x-api-key"] === key || hasBearer(incoming, raw, key),
};

const responses: Route = {
  ...anthropic,
  dialect: responsesDialect,
  admits: hasBearer,
  read: (body) => body,
  refuse: errorsAs(openaiError),
};

const chat = (vendor?: Vendor): Route => ({
  ...responses,
  dialect: chatDialect,
  admits: (incoming, raw, key) => !incoming.headers.authorization || hasBearer(incoming, raw, key),
  refuse: errorsAs({ gemini: googleError, openrouter: openrouterError }[vendor] ?? openaiError),
});

export function routeOf(url: string, vendor?: Vendor): Route {
  const [path] = url.split("?");
  if (path === "/v1/messages") return anthropic;
  if (path === "/anthropic/v1/messages") return foundry;
  if (path === "/v1/responses") return responses;
  if (path === "/v1/chat/completions" || path === "/v1/models") return chat(vendor);
  if (BEDROCK_PATH.test(path)) return bedrock;
  return VERTEX_PATH.test(path) ? vertex : { ...anthropic, dialect: undefined };
}
