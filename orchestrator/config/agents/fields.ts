// The fields of an agent in Cordon, Claude Code and OpenCode. Their names never clash, so one reader serves all.

import * as z from "zod";
import { type Agent, Effort } from "../../../core/protocol/config.js";
import { EngineChoice } from "../../../core/protocol/engines.js";
import type { Layer, Permissions } from "../../../core/protocol/grant.js";
import { isRecord } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";
import { readHooks } from "../hooks.js";
import { readServers } from "../mcp.js";
import { isOpenCodeShaped, readOrdered } from "../permissions/opencode.js";
import { joinPermissions, Mode, readRules, readSandbox, withMode } from "../permissions/rules.js";
import { type Located, quoted } from "../read/located.js";
import {
  Anything,
  asNumber,
  FilledText,
  Flag,
  looseMap,
  TextList,
  TrimmedText,
  validate,
  warnOfUnknownKeys,
} from "../read/validate.js";
import type { Scope } from "../scope.js";
import { BudgetSettings, PermissionSettings, SandboxSettings } from "../settings.js";
import { readTools } from "./tools.js";

const text = TrimmedText.optional();
const flag = Flag.optional();
const steps = asNumber(z.number().int().positive()).optional();

/** Fields of other products that have no effect in Cordon. */
const IGNORED = [
  "color",
  "mode",
  "hidden",
  "temperature",
  "top_p",
  "variant",
  "request",
  "isolation",
  "initialPrompt",
] as const;

const Fields = looseMap({
  name: text,
  description: text.catch(undefined),
  tools: Anything,
  disallowedTools: Anything,
  model: text.catch(undefined),
  effort: Anything,
  engine: EngineChoice.optional(),
  maxTurns: steps,
  maxSteps: steps,
  steps,
  permissionMode: Mode.optional(),
  readonly: flag,
  sandbox: SandboxSettings.optional(),
  permissions: Anything,
  permission: Anything,
  budget: BudgetSettings.optional(),
  verify: FilledText.optional(),
  skills: TextList.optional(),
  hooks: Anything,
  mcpServers: Anything,
  memory: text,
  background: flag,
  disable: flag,
  disabled: flag,
  prompt: text,
  system: text,
  ...(Object.fromEntries(IGNORED.map((key) => [key, Anything])) as Record<(typeof IGNORED)[number], typeof Anything>),
});

export const AGENT_KEYS = Object.keys(Fields.out.shape);

export function readEffort(scope: Scope, data: Located): Effort | undefined {
  if (data.value === undefined) return undefined;
  const { data: effort } = Effort.safeParse(
    String(data.value)
      .toLowerCase()
      .replace(/^(none|minimal)$/, "low"),
  );
  if (!effort)
    scope.warn(data, `The effort ${quoted(data.value)} is ignored. Use one of ${Effort.options.join(", ")}.`);
  return effort;
}

function readPermissions(scope: Scope, data: Located): Permissions {
  return isOpenCodeShaped(data.value) ? readOrdered(scope, data) : readRules(scope, validate(data, PermissionSettings));
}

export const firstLineOf = (body: string): string => oneLine(/[\p{L}\p{N}].*/u.exec(body)?.[0] ?? "");

/** Undefined for an agent that is switched off. Throws `FileError`. */
export function parseAgent(
  scope: Scope,
  written: Located,
  body: string,
  onName: (name: string) => void,
): ParsedAgent | undefined {
  warnOfUnknownKeys(written, AGENT_KEYS, scope.warn);
  const data = validate(written, Fields);
  const fields = data.value;
  if (fields.name) onName(fields.name);
  if (fields.disable || fields.disabled) return undefined;

  const { tools, disallowedTools, agents, ...toolRules } = readTools(
    scope,
    data.at("tools"),
    data.at("disallowedTools"),
  );
  // A list may also name servers of the run, which every agent has anyway.
  const listed = data.at("mcpServers");
  const own = readServers(scope, ...[listed, ...listed.items()].filter(({ value }) => isRecord(value)));
  const rules = [data.at("permissions"), data.at("permission")].map((part) => readPermissions(scope, part));
  const permissions = joinPermissions(toolRules.permissions, ...rules, own.permissions);
  const layer: Layer = {
    kind: "agent",
    from: data.file,
    ...readSandbox(scope, data.at("sandbox")),
    permissions,
    agents,
  };
  const prompt = body || fields.system || fields.prompt || "";
  if (!fields.description)
    scope.warn(data, "There is no description, so other agents cannot tell when to use it. Add one.");
  return {
    description: fields.description?.replaceAll("\\n", "\n") || firstLineOf(prompt),
    file: data.file,
    prompt,
    tools,
    disallowedTools,
    model: fields.model,
    modelLine: fields.model ? data.at("model").line : undefined,
    effort: readEffort(scope, data.at("effort")),
    engine: fields.engine,
    maxSteps: fields.maxTurns ?? fields.steps ?? fields.maxSteps,
    layer: withMode(withMode(layer, fields.permissionMode), fields.readonly ? "plan" : undefined),
    budget: fields.budget ?? {},
    verify: fields.verify,
    skills: fields.skills ?? [],
    hooks: readHooks(scope, data.at("hooks")),
    mcpServers: own.servers,
    hasMemory: !/^(false|no|off|none|)$/i.test(fields.memory ?? ""),
    background: fields.background,
  };
}

/** A file or a settings entry that may define an agent, before it is read. */
export interface AgentSource {
  scope: Scope;
  /** Its file, or the file that it is an entry of. */
  file: string;
  /** The name that it has if it states none. */
  id: string;
  /**
   * Calls `onName` as soon as it knows its name, so that a broken file still shadows other agents of that name.
   * Undefined if it is not an agent. Throws `FileError`.
   */
  read(scope: Scope, onName: (name: string) => void): ParsedAgent | undefined;
}

export interface ParsedAgent extends Omit<Agent, "name" | "memory"> {
  hasMemory?: boolean;
  /** Where its model is named, in case there is no such model. */
  modelLine?: number;
}
