// A run's config as it travels to workers: read once, in one dialect, with all that was not trusted left out.
import * as z from "zod";
import { EngineChoice } from "./engines.js";
import { Budget, Layer } from "./grant.js";

const texts = z.array(z.string());
const variables = z.record(z.string(), z.string());

export const HookEvent = z.enum([
  "SessionStart",
  "SessionEnd",
  "UserPromptSubmit",
  "PreToolUse",
  "PermissionRequest",
  "PostToolUse",
  "PostToolUseFailure",
  "PreCompact",
  "PostCompact",
  "SubagentStart",
  "SubagentStop",
  "Stop",
]);
export type HookEvent = z.infer<typeof HookEvent>;

export const HookHandler = z.discriminatedUnion("type", [
  z.object({ type: z.literal("command"), command: z.string(), args: texts.optional() }),
  z.object({ type: z.literal("http"), url: z.string(), headers: variables, allowedEnvVars: texts }),
  z.object({
    type: z.literal("mcp_tool"),
    server: z.string(),
    tool: z.string(),
    input: z.record(z.string(), z.unknown()),
  }),
  z.object({ type: z.enum(["prompt", "agent"]), prompt: z.string(), model: z.string().optional() }),
]);
export type HookHandler = z.infer<typeof HookHandler>;

export const Hook = z.object({
  event: HookEvent,
  /** In Claude Code's matcher syntax. */
  matcher: z.string(),
  /** A permission rule that the call must match. */
  if: z.string().optional(),
  handler: HookHandler,
  timeoutSeconds: z.number().positive(),
  onFailure: z.enum(["continue", "block"]),
  /** Its outcome decides nothing. */
  async: z.boolean().optional(),
  /** The subfolder whose settings hold it, which is its project folder. Absent: the repository's top. */
  folder: z.string().optional(),
  from: z.string(),
});
export type Hook = z.infer<typeof Hook>;

/** A file that command hooks run, as it was when the run began. */
export const HookScript = z.object({
  /** Relative to the repository, or absolute for the user's own. */
  path: z.string(),
  mode: z.enum(["100644", "100755", "120000"]),
  base64: z.string(),
});
export type HookScript = z.infer<typeof HookScript>;

/** All that lies in such a folder counts as part of the hook scripts there. */
export const inHooksFolder = (path: string): boolean => /(^|\/)hooks\//.test(path);

/** A hook that several files repeat runs once, under the first file's name. */
export function distinctHooks(hooks: Hook[]): Hook[] {
  const seen = new Set<string>();
  return hooks.filter((hook) => {
    const identity = JSON.stringify({ ...hook, from: undefined });
    return !seen.has(identity) && seen.add(identity);
  });
}

/** `${VAR}` and `${VAR:-default}` are still unexpanded: the worker fills them from the task's granted variables. */
export const McpServer = z.intersection(
  z.object({ name: z.string(), from: z.string(), timeoutMs: z.number().optional() }),
  z.discriminatedUnion("type", [
    z.object({
      type: z.literal("stdio"),
      command: z.string(),
      args: texts,
      env: variables,
      cwd: z.string().optional(),
    }),
    z.object({ type: z.literal("http"), url: z.string(), headers: variables }),
  ]),
);
export type McpServer = z.infer<typeof McpServer>;

export const Effort = z.enum(["low", "medium", "high", "xhigh", "max"]);
export type Effort = z.infer<typeof Effort>;

export const Agent = z.object({
  name: z.string(),
  description: z.string(),
  file: z.string(),
  prompt: z.string(),
  /** Tool names, or patterns with `*`. Absent: every tool. */
  tools: texts.optional(),
  disallowedTools: texts,
  /** Absent: its parent's. */
  model: z.string().optional(),
  effort: Effort.optional(),
  /** Absent: Cordon's own. A child never has its parent's. */
  engine: EngineChoice.optional(),
  /** Steps in one turn, from `maxTurns`. */
  maxSteps: z.number().int().positive().optional(),
  /** Its `sandbox`, `permissions`, mode and `Agent(a, b)`. */
  layer: Layer,
  budget: Budget,
  verify: z.string().optional(),
  /** Skills to preload. */
  skills: texts,
  /** These bind its children too. */
  hooks: z.array(Hook),
  /** Servers of its own, beside the run's. */
  mcpServers: z.array(McpServer),
  /** Present if it keeps notes between runs: the notes so far. */
  memory: z.string().optional(),
  /** It always runs in the background. */
  background: z.boolean().optional(),
});
export type Agent = z.infer<typeof Agent>;

/** A skill or a command file. */
export const Skill = z.object({
  name: z.string(),
  description: z.string(),
  /** Relative to the repository, or absolute for the user's own. */
  file: z.string(),
  body: z.string(),
  /** Names for positional arguments. */
  arguments: texts,
  /** Whether `$0` or `$1` is the first argument. */
  firstArgument: z.union([z.literal(0), z.literal(1)]),
  modelInvocable: z.boolean(),
  userInvocable: z.boolean(),
  /** The agent that runs it as a command. */
  agent: z.string().optional(),
});
export type Skill = z.infer<typeof Skill>;

/** An instruction file such as `AGENTS.md`, or a file that one imports. */
export const Rule = z.object({
  /** Relative to the repository, or absolute for the user's own. */
  file: z.string(),
  text: z.string(),
  /** Present: it loads when a file that matches one of these globs is first touched. Absent: at the start. */
  paths: texts.optional(),
  importedBy: z.string().optional(),
});
export type Rule = z.infer<typeof Rule>;

/** How the root writes. Without `keepsPrompt`, it takes the place of a built-in agent's own prompt. */
export const OutputStyle = z.object({ file: z.string(), text: z.string(), keepsPrompt: z.boolean() });
export type OutputStyle = z.infer<typeof OutputStyle>;

/** USD per million tokens. */
export const Price = z.object({
  input: z.number().nonnegative(),
  output: z.number().nonnegative(),
  cacheRead: z.number().nonnegative().optional(),
  cacheWrite: z.number().nonnegative().optional(),
});
export type Price = z.infer<typeof Price>;

/** The API that a model is called through. `openai` is Chat Completions. */
export const ProviderName = z.enum(["anthropic", "bedrock", "vertex", "foundry", "openai", "openai-responses"]);
export type ProviderName = z.infer<typeof ProviderName>;

/** An entry of `models`, under the name that agents use for it. */
export const ModelSettings = z.object({
  provider: ProviderName.optional(),
  /** The provider's name for it. Default: the entry's own name. */
  id: z.string().optional(),
  baseUrl: z.string().optional(),
  /** The variable that holds its key on the worker. */
  keyEnv: z.string().optional(),
  /** `${VAR}` is still unexpanded: the worker fills it from its own variables, so no secret is stored. */
  headers: variables.optional(),
  window: z.number().int().positive().optional(),
  maxOutput: z.number().int().positive().optional(),
  price: Price.optional(),
});
export type ModelSettings = z.infer<typeof ModelSettings>;

export const Setup = z.object({ run: z.string(), keys: texts, network: texts, env: texts.optional() });
export type Setup = z.infer<typeof Setup>;

/** A server that runs inside each sandbox in which commands run. */
export const Service = z.object({
  name: z.string().regex(/^[\w-]+$/),
  run: z.string(),
  /** Exits 0 once the server can be used. */
  ready: z.string(),
  timeoutSeconds: z.number().positive(),
});
export type Service = z.infer<typeof Service>;

export const Resources = z.object({
  memoryMb: z.number().positive().optional(),
  cpus: z.number().positive().optional(),
  processes: z.number().int().positive().optional(),
  diskMb: z.number().positive().optional(),
});
export type Resources = z.infer<typeof Resources>;

export const Extension = z.object({ file: z.string(), source: z.string() });
export type Extension = z.infer<typeof Extension>;

/** How a run's result is proved. */
export const Checks = z.object({
  /** False: a passing `verify` or a supported claim is enough. */
  proof: z.boolean(),
  /** Check files, beside those that conventions name. */
  paths: texts,
  /** Check files whose changes raise no doubt. */
  mayChange: texts,
  /** Files that only the root's `verify` sees. */
  heldOut: texts,
  /** The JUnit files that `verify` writes. */
  results: texts,
  review: z.enum(["auto", "always", "never"]),
});
export type Checks = z.infer<typeof Checks>;

/** Starts the name by which messages know an agent or a workflow that comes with Cordon. */
export const BUILT_IN = "the built-in ";

/** The agent that judges a doubt. No other agent can start it. */
export const PROOF_REVIEWER = "proof-reviewer";

/** Names the layer of a grant that hides `checks.heldOut`. */
export const HELD_OUT = "checks.heldOut";

export const Config = z.object({
  agents: z.array(Agent),
  /** Other names for agents, such as `Explore`. */
  aliases: variables,
  /** Agents whose files are broken, and why. Starting one fails with that reason. */
  brokenAgents: variables,
  skills: z.array(Skill),
  rules: z.array(Rule),
  outputStyle: OutputStyle.optional(),
  hooks: z.array(Hook),
  hookScripts: z.array(HookScript).optional(),
  mcpServers: z.array(McpServer),
  extensions: z.array(Extension),
  models: z.record(z.string(), ModelSettings),
  /** The context size, in tokens, at which to compact even if the window is larger. */
  compactAt: z.number().int().positive(),
  image: z.string().optional(),
  setup: Setup.optional(),
  services: z.array(Service).optional(),
  resources: Resources,
  /** Absent in a stored run that was started without them, which is then not proved. */
  checks: Checks.optional(),
});
export type Config = z.infer<typeof Config>;

/** Something wrong with a file that people wrote. */
export interface Problem {
  file: string;
  line: number;
  message: string;
  severity: "error" | "warning";
}

export const findAgent = (config: Config, name: string): Agent | undefined => {
  const named = (wanted: string) =>
    config.agents.find((agent) => agent.name === wanted) ??
    config.agents.find((agent) => agent.name.toLowerCase() === wanted.toLowerCase());
  if (Object.hasOwn(config.brokenAgents, name)) return undefined;
  return named(name) ?? (Object.hasOwn(config.aliases, name) ? named(config.aliases[name] ?? name) : undefined);
};

/** A server's or a tool's name as it stands in `mcp__<server>__<tool>`. Models accept only these characters. */
export const mcpName = (name: string): string => name.replace(/[^\w-]/g, "_");

/** The most characters of notes that an agent keeps between runs. */
export const MEMORY_LIMIT = 16_000;
