// All use of the MCP SDK, which loads only in a run that has servers.
import type { Duplex } from "node:stream";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  type ContentBlock,
  ErrorCode,
  McpError,
} from "@modelcontextprotocol/sdk/types.js";
import { Agent, fetch, type RequestInit } from "undici";

const MOST_PAGES = 200;
const MOST_IMAGES = 4;

export type ServerAddress = { stream: Duplex } | { url: URL; headers: Record<string, string> };

export interface Limits {
  timeout: number;
  signal: AbortSignal;
}

export interface RemoteTool {
  name: string;
  description: string;
  schema: Record<string, unknown>;
}

export interface ToolAnswer {
  text: string;
  images: Buffer[];
  isError: boolean;
}

export class Connection {
  closed = false;

  static async open(address: ServerAddress, limits: Limits): Promise<Connection> {
    const connection = new Connection(new Client({ name: "cordon", version: "1" }));
    const transport = "stream" in address ? streamTransport(address.stream) : await httpTransport(address);
    await bounded(limits, (options) => connection.client.connect(transport, options)).catch(async (error: unknown) => {
      await transport.close();
      throw error;
    });
    return connection;
  }

  private constructor(private readonly client: Client) {
    client.onclose = () => (this.closed = true);
  }

  async tools(limits: Limits): Promise<RemoteTool[]> {
    if (!this.client.getServerCapabilities()?.tools) return [];
    const pages = await allPages((cursor) => bounded(limits, (options) => this.client.listTools({ cursor }, options)));
    return pages.flatMap(({ tools }) =>
      tools.map(({ name, description = "", inputSchema }) => ({ name, description, schema: inputSchema })),
    );
  }

  async call(name: string, input: Record<string, unknown>, limits: Limits): Promise<ToolAnswer> {
    const request = { method: "tools/call", params: { name, arguments: input } } as const;
    // `callTool` would check results against the output schemas of the last page of tools alone.
    const result: CallToolResult = await bounded(limits, (options) =>
      this.client.request(request, CallToolResultSchema, options),
    );
    const text = textIn(result.content) || (result.structuredContent ? JSON.stringify(result.structuredContent) : "");
    const images = result.content.filter((block) => block.type === "image").slice(0, MOST_IMAGES);
    return {
      text,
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

  close(): Promise<void> {
    return this.client.close();
  }
}

/** The SDK never takes its listener off a signal, so each request gets a signal of its own. */
async function bounded<T>({ timeout, signal }: Limits, request: (options: Limits) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const own = new AbortController();
  const abort = () => own.abort(signal.reason);
  signal.addEventListener("abort", abort);
  return request({ timeout, signal: own.signal }).finally(() => signal.removeEventListener("abort", abort));
}

async function allPages<Page extends { nextCursor?: string }>(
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
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

async function httpTransport({ url, headers }: Extract<ServerAddress, { url: URL }>): Promise<Transport> {
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  // A redirect would lead to a host that nobody trusted.
  return new StreamableHTTPClientTransport(url, {
    requestInit: { headers },
    fetch: (address, init) => fetch(address, { ...(init as RequestInit), dispatcher, redirect: "error" }),
  });
}
