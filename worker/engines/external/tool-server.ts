// Cordon's tools as an MCP server. It only lists them, and hands each call on to the task.

import type { Duplex } from "node:stream";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, type CallToolResult, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import type { ToolDefinition, ToolResult } from "../../../core/protocol/messages.js";
import { standardSchema } from "../../models/schema.js";

export interface ToolAsked {
  kind: "tool";
  name: string;
  input: unknown;
  /** The engine has stopped waiting. */
  readonly gone: boolean;
  answer(result: Pick<ToolResult, "content" | "isError">): void;
}

export async function serveTools(
  connection: Duplex,
  tools: ToolDefinition[],
  onCall: (call: ToolAsked) => void,
): Promise<void> {
  const server = new Server({ name: "cordon", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: tools.map(({ name, description, schema }) => ({
      name,
      description,
      inputSchema: { ...standardSchema(schema), type: "object" as const },
    })),
  }));
  server.setRequestHandler(
    CallToolRequestSchema,
    ({ params: { name, arguments: input = {} } }, { signal }) =>
      new Promise<CallToolResult>((resolve) =>
        onCall({
          ...{ kind: "tool", name, input },
          get gone() {
            return signal.aborted;
          },
          answer: ({ content, isError }) => resolve({ content: content.flatMap(asMcp), isError }),
        }),
      ),
  );
  connection.once("close", () => void server.close());
  await server.connect(new StdioServerTransport(connection, connection));
  connection.resume();
}

function asMcp(block: ToolResult["content"][number]): CallToolResult["content"] {
  if (block.type === "image") return [{ type: "image", mimeType: block.mediaType, data: block.base64 }];
  // An engine passes blank text on, and the Messages API refuses it.
  return block.text.trim() ? [block] : [];
}
