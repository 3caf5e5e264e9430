// All use of the MCP SDK, which loads only in a run that has servers.
import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport, StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  type ContentBlock,
  ErrorCode,
  LATEST_PROTOCOL_VERSION,
  McpError,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { Agent, fetch, ProxyAgent, type RequestInit } from "undici";
import * as z from "zod";
import { isRecord, nestsDeeperThan } from "../../../core/util/json.js";
import { basicAuthorization } from "../../../core/util/url.js";

const MOST_PAGES = 200;
const MOST_IMAGES = 4;
const MOST_SCHEMA_DEPTH = 64;
/** The answer of a server that speaks only revisions without a handshake, from 2026-07-28 on. */
const UNSUPPORTED_PROTOCOL = -32022;

export type ServerAddress = { stream: Duplex } | { url: URL; headers: Record<string, string>; proxy?: string };

export interface Limits {
  timeout: number;
  signal: AbortSignal;
}

export interface RemoteTool {
  name: string;
  description: string;
  schema: Record<string, unknown>;
}

/** What a server offers. */
export interface Offer {
  tools: RemoteTool[];
  /** The tools that were left out, each with the reason. */
  faults: string[];
  instructions?: string;
  /** It says when its tools change. */
  mayChange: boolean;
}

export interface ToolAnswer {
  text: string;
  /** Its structured content as JSON, unless the text already says the same. */
  data?: string;
  images: Buffer[];
  isError: boolean;
}

/** Its message completes "The server cannot start: …". */
export class ProtocolTooNew extends Error {}

export class Connection {
  closed = false;
  /** Its tools may differ from those that were last listed, here or on an earlier connection. */
  toolsChanged = false;

  static async open(address: ServerAddress, limits: Limits): Promise<Connection> {
    const connection = new Connection(new Client({ name: "cordon", version: "1" }));
    const transport = "stream" in address ? streamTransport(address.stream) : httpTransport(address);
    await bounded(limits, (options) => connection.client.connect(transport, options)).catch(async (error: unknown) => {
      await transport.close();
      if (!refusesProtocol(error)) throw error;
      throw new ProtocolTooNew(
        `it speaks only a newer MCP than ${LATEST_PROTOCOL_VERSION}, which is Cordon's. Turn on its support for earlier revisions, or use an earlier version of it.`,
      );
    });
    connection.toolsChanged = connection.mayChange;
    return connection;
  }

  private constructor(private readonly client: Client) {
    client.onclose = () => (this.closed = true);
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      this.toolsChanged = true;
    });
  }

  private get mayChange(): boolean {
    return this.client.getServerCapabilities()?.tools?.listChanged === true;
  }

  async offer(limits: Limits): Promise<Offer> {
    this.toolsChanged = false;
    // `listTools` would refuse the whole list over one tool.
    const page = (cursor?: string) =>
      bounded(limits, (options) =>
        this.client.request({ method: "tools/list", params: { cursor } }, ToolPage, options),
      );
    const pages = this.client.getServerCapabilities()?.tools ? await allPages(page) : [];
    const read = pages.flatMap(({ tools }) => tools.map(readTool));
    return {
      tools: read.filter((tool) => typeof tool !== "string"),
      faults: read.filter((tool) => typeof tool === "string"),
      instructions: this.client.getInstructions(),
      mayChange: this.mayChange,
    };
  }

  async call(name: string, input: Record<string, unknown>, limits: Limits): Promise<ToolAnswer> {
    const request = { method: "tools/call", params: { name, arguments: input } } as const;
    // `callTool` would check results against the output schemas of the last page of tools alone.
    const result: CallToolResult = await bounded(limits, (options) =>
      this.client.request(request, CallToolResultSchema, options),
    );
    const images = result.content.filter((block) => block.type === "image").slice(0, MOST_IMAGES);
    return {
      text: textIn(result.content),
      data: unsaidData(result),
      images: images.map(({ data }) => Buffer.from(data, "base64")),
      isError: result.isError === true,
    };
  }

  async resource(uri: string, limits: Limits): Promise<string> {
    const { contents } = await bounded(limits, (options) => this.client.readResource({ uri }, options));
    return textIn(contents.map((resource) => ({ type: "resource", resource })));
  }

  /** Its arguments are given by position. Undefined if there is no such prompt. */
  async prompt(matches: (name: string) => boolean, words: string[], limits: Limits): Promise<string | undefined> {
    const pages = await allPages((cursor) =>
      bounded(limits, (options) => this.client.listPrompts({ cursor }, options)),
    );
    const prompt = pages.flatMap(({ prompts }) => prompts).find(({ name }) => matches(name));
    if (!prompt) return undefined;
    const given = (prompt.arguments ?? []).slice(0, words.length).map(({ name }, index) => [name, words[index]]);
    const params = { name: prompt.name, arguments: Object.fromEntries(given) };
    const { messages } = await bounded(limits, (options) => this.client.getPrompt(params, options));
    return textIn(messages.map(({ content }) => content));
  }

  timedOut(error: unknown): boolean {
    return error instanceof McpError && error.code === ErrorCode.RequestTimeout;
  }

  /** The server did not act on the request. The protocol asks for 404, and many servers answer 400. */
  sessionExpired(error: unknown): boolean {
    if (!(error instanceof StreamableHTTPError) || !this.client.transport?.sessionId) return false;
    return error.code === 404 || (error.code === 400 && /session|not initialized/i.test(error.message));
  }

  close(): Promise<void> {
    return this.client.close();
  }
}

const refusesProtocol = (error: unknown): boolean =>
  error instanceof McpError
    ? error.code === UNSUPPORTED_PROTOCOL
    : error instanceof StreamableHTTPError && error.message.includes(String(UNSUPPORTED_PROTOCOL));

const ToolPage = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** A tool, or why it cannot be used. */
function readTool(listed: unknown): RemoteTool | string {
  const { name, description, inputSchema: schema } = isRecord(listed) ? listed : ({} as Record<string, unknown>);
  if (typeof name !== "string" || !name) return "a tool without a name";
  if (!isRecord(schema) || (schema.type ?? "object") !== "object" || !isRecord(schema.properties ?? {}))
    return `${name}, whose inputSchema does not describe an object`;
  if (nestsDeeperThan(schema, MOST_SCHEMA_DEPTH))
    return `${name}, whose inputSchema is nested over ${MOST_SCHEMA_DEPTH} deep`;
  return {
    name,
    description: typeof description === "string" ? description : "",
    schema: { type: "object", ...schema },
  };
}

/** Most servers repeat their structured content as text, for older clients. */
function unsaidData({ content, structuredContent: data }: CallToolResult): string | undefined {
  const repeats = (text: string) => {
    try {
      return isDeepStrictEqual(JSON.parse(text), data);
    } catch {
      return isDeepStrictEqual(Object.values(data ?? {}), [text]);
    }
  };
  return data && !content.some((block) => block.type === "text" && repeats(block.text))
    ? JSON.stringify(data)
    : undefined;
}

/** The SDK never takes its listener off a signal, so each request gets a signal of its own. */
async function bounded<T>({ timeout, signal }: Limits, request: (options: Limits) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const own = new AbortController();
  const abort = () => own.abort(signal.reason);
  signal.addEventListener("abort", abort);
  return request({ timeout, signal: own.signal }).finally(() => signal.removeEventListener("abort", abort));
}

async function allPages<Page extends { nextCursor?: string | null }>(
  fetch: (cursor?: string) => Promise<Page>,
): Promise<Page[]> {
  const pages = [await fetch()];
  for (let cursor = pages[0]?.nextCursor; cursor; cursor = pages.at(-1)?.nextCursor) {
    if (pages.length === MOST_PAGES) throw new Error(`its list goes on past ${MOST_PAGES} pages`);
    pages.push(await fetch(cursor));
  }
  return pages;
}

function textIn(blocks: ContentBlock[]): string {
  const textOf = (block: ContentBlock) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[resource ${block.uri}]`;
    if (block.type !== "resource") return `[${block.mimeType}]`;
    return "text" in block.resource ? block.resource.text : `[binary resource ${block.resource.uri}]`;
  };
  return blocks.map(textOf).join("\n");
}

function streamTransport(stream: Duplex): Transport {
  const buffer = new ReadBuffer();
  const transport: Transport = {
    async start() {
      stream.on("error", () => {}).on("end", () => stream.destroy());
      stream.on("close", () => transport.onclose?.());
      stream.on("data", (chunk: Buffer) => {
        try {
          buffer.append(chunk);
        } catch {
          return void stream.destroy();
        }
        drain();
      });
    },
    send: async (message) => void stream.write(serializeMessage(message)),
    close: async () => void stream.destroy(),
  };
  function drain(): void {
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // Many servers log to their standard output. Such a line is no message.
      }
    }
  }
  return transport;
}

/** Each MCP call has a time limit of its own, which may be longer than undici's five minutes. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };

function httpTransport({ url, headers, proxy }: Extract<ServerAddress, { url: URL }>): Transport {
  const via = proxy === undefined ? undefined : new URL(proxy);
  const dispatcher = via
    ? new ProxyAgent({ ...NO_TIMEOUTS, uri: via.origin, token: basicAuthorization(via) })
    : new Agent(NO_TIMEOUTS);
  // A redirect would lead to a host that nobody trusted.
  return new StreamableHTTPClientTransport(url, {
    requestInit: { headers },
    fetch: (address, init) => fetch(address, { ...(init as RequestInit), dispatcher, redirect: "error" }),
  });
}
