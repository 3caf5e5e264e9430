// A hook that is a tool of an MCP server. The tool's text is read as a command's output would be.
import type { HookHandler } from "../../../core/protocol/config.js";
import { callMcpTool } from "../../mcp/call.js";
import type { Firing } from "../payload.js";
import { HookFailed, readOutput, type Verdict } from "../verdict.js";

type McpTool = Extract<HookHandler, { type: "mcp_tool" }>;

const FIELD = /\$\{([\w.-]+)\}/g;

export async function callTool(
  { server, tool, input }: McpTool,
  { task, event, payload, signal }: Firing,
): Promise<Verdict> {
  const { text, isError } = await callMcpTool(task, server, tool, filled(input, payload), signal);
  if (isError) throw new HookFailed(`answered with an error: ${text}`);
  return readOutput(event, text);
}

/** Replaces each `${tool_input.x}` in its strings with that field of the event. */
function filled(input: McpTool["input"], payload: Firing["payload"]): McpTool["input"] {
  const field = (_match: string, path: string) => {
    const value = path.split(".").reduce<unknown>((object, name) => Object(object)[name], payload);
    return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  };
  return JSON.parse(JSON.stringify(input), (_key, value) =>
    typeof value === "string" ? value.replace(FIELD, field) : value,
  );
}
