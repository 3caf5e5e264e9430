// MCP servers, from the entries of Claude Code, Codex and OpenCode alike.

import * as z from "zod";
import type { McpServer } from "../../core/protocol/config.js";
import { mcpName } from "../../core/protocol/config.js";
import type { Permissions } from "../../core/protocol/grant.js";
import { joinPermissions } from "./permissions/rules.js";
import type { Located } from "./read/located.js";
import { Anything, Flag, looseMap, mapOf, oneOf, PositiveNumber, Text, TextList, validate } from "./read/validate.js";
import { isTrusted, type Scope } from "./scope.js";

const texts = TextList.optional();
const variables = mapOf(Text).optional();

export const ServerEntry = looseMap({
  type: oneOf(["stdio", "local", "http", "streamable-http", "remote", "sse", "ws"]).optional(),
  command: z
    .union([z.string(), z.array(z.string())], "must be text")
    .optional()
    .describe("Runs in the sandbox."),
  args: texts,
  env: variables.describe("Values may use granted variables."),
  cwd: Text.optional(),
  url: Text.optional().describe("A Streamable HTTP server. Needs trust."),
  headers: variables,
  timeout: PositiveNumber.optional().describe("In milliseconds, for one call."),
  enabled: Flag.optional(),
});

const AnyEntry = looseMap({
  ...ServerEntry.out.shape,
  disabled: Flag.optional(),
  environment: variables,
  env_vars: texts,
  bearer_token_env_var: Text.optional(),
  http_headers: variables,
  env_http_headers: variables,
  tool_timeout_sec: PositiveNumber.optional(),
  enabled_tools: texts,
  disabled_tools: texts,
  headersHelper: Anything,
  oauth: Anything,
});
type Entry = z.output<typeof AnyEntry>;

const Entries = mapOf(AnyEntry);

export interface Servers {
  servers: McpServer[];
  /** From Codex's lists of a server's tools. */
  permissions: Permissions;
}

const reference = (variable: string): string => `\${${variable}}`;
const inOurSyntax = (text: string): string => text.replace(/\{env:(\w+)\}/g, (_, variable) => reference(variable));
const mapValues = (map: Record<string, string> = {}, change: (value: string) => string) =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

function localServer(entry: Entry) {
  const [command = "", ...args] = [entry.command ?? [], entry.args ?? []].flat().map(inOurSyntax);
  const passed = Object.fromEntries((entry.env_vars ?? []).map((name) => [name, reference(name)]));
  const env = { ...passed, ...mapValues({ ...entry.environment, ...entry.env }, inOurSyntax) };
  return { type: "stdio" as const, command, args, env, cwd: entry.cwd };
}

function remoteServer({ url = "", bearer_token_env_var: token, ...entry }: Entry) {
  const headers = {
    ...mapValues({ ...entry.http_headers, ...entry.headers }, inOurSyntax),
    ...mapValues(entry.env_http_headers, reference),
    ...(token && { Authorization: `Bearer ${reference(token)}` }),
  };
  return { type: "http" as const, url: inOurSyntax(url), headers };
}

function serverOf(scope: Scope, name: string, data: Located<Entry>): McpServer | undefined {
  const { type, timeout = 0, tool_timeout_sec: seconds, ...entry } = data.value;
  if (entry.enabled === false || entry.disabled) return undefined;
  const timeoutMs = seconds ? seconds * 1000 : timeout >= 1000 ? timeout : undefined;
  const common = { name, from: data.file, timeoutMs };
  if (entry.command?.length) return { ...common, ...localServer(data.value) };

  const leftOut = (why: string) => void scope.warn(data, `The MCP server ${name} is left out: ${why}`);
  // OpenCode switches on a server that another file defines with an entry of nothing else.
  if (!entry.url) return entry.enabled ? undefined : leftOut('it has no "command" or "url". Add one.');
  if (type === "sse" || type === "ws")
    return leftOut(`Cordon does not support ${type}. Give its Streamable HTTP address.`);
  const remote = remoteServer(data.value);
  if (!isTrusted(scope, data, `the MCP server ${name} at ${remote.url}`, remote)) return undefined;
  if (entry.oauth || entry.headersHelper) {
    scope.warn(data, `The MCP server ${name} gets no OAuth or headersHelper. Put a token in its "headers".`);
  }
  return { ...common, ...remote };
}

function toolLimits(name: string, { enabled_tools: enabled, disabled_tools: disabled }: Entry): Permissions {
  const ruleFor = (tool: string) => `mcp__${name}__${tool}`;
  const allowed = enabled?.map((tool) => ({ effect: "allow" as const, rule: ruleFor(tool) }));
  return { deny: disabled?.map(ruleFor), ordered: allowed && [{ effect: "deny", rule: ruleFor("*") }, ...allowed] };
}

/** Maps from names to entries. Throws `FileError`. */
export function readServers(scope: Scope, ...maps: Located[]): Servers {
  const entries = maps
    .flatMap((map) => validate(map, Entries).entries())
    .map(([name, data]) => [mcpName(name), data] as const);
  return {
    servers: entries.flatMap(([name, data]) => serverOf(scope, name, data) ?? []),
    permissions: joinPermissions(...entries.map(([name, data]) => toolLimits(name, data.value))),
  };
}
