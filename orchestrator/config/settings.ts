// The schema of cordon.yaml. Its descriptions are what editors show.

import * as z from "zod";
import { HookEvent, ProviderName } from "../../core/protocol/config.js";
import { HookGroups } from "./hooks.js";
import { ServerEntry } from "./mcp.js";
import { Mode } from "./permissions/rules.js";
import { asList, asNumber, FilledText, Flag, mapOf, oneOf, PositiveNumber, strictMap, Text } from "./read/validate.js";

const text = (description: string) => FilledText.optional().describe(description);
const list = (description: string) => asList(z.array(FilledText)).optional().describe(description);
const amount = (description: string) => PositiveNumber.optional().describe(description);
const whole = (least: number, description: string) =>
  asNumber(z.number().int().min(least)).optional().describe(description);

export const USUAL_CARRY = ["node_modules", ".venv", "venv", "vendor", "target"];
export const DEFAULT_COMPACT_AT = 200_000;

/** As agent files and batch files have it. */
export const SandboxSettings = strictMap({
  write: list("Globs, from the repository's root, of what may be changed. Absent: everything. []: nothing."),
  hide: list("Globs, from the repository's root, of what cannot be read by any route."),
  network: list("Hosts that may be reached: host, *.host or host:port. Needs trust."),
  env: list("Variables to pass in, by name. Their values are masked in output. Needs trust."),
});

export const PermissionSettings = strictMap({
  allow: list("Rules for calls that need no approval, such as Bash(npm test *)."),
  ask: list("Rules for calls that need approval, such as Bash(npm publish *)."),
  deny: list("Rules for calls that are refused, such as Bash(git push *) or Read(.env)."),
});

export const BudgetSettings = strictMap({
  usd: amount("The most to spend, in US dollars."),
  steps: whole(1, "The most model calls."),
  minutes: amount("The most time, in minutes."),
  depth: whole(0, "The most levels of delegation."),
  tasks: whole(0, "The most tasks that agents may start."),
});

const SIZE = /^(\d+(?:\.\d+)?) ?([mMgG])(?:i?[bB]|i)?$/;
const SIZE_ERROR = "must be a size, such as 512m or 4g";

export function megabytes(size: string | number): number {
  const [, digits = size, unit = "m"] = SIZE.exec(String(size)) ?? [];
  return Number(digits) * (unit.toLowerCase() === "g" ? 1024 : 1);
}

const Size = z
  .union([z.number(), z.string().regex(SIZE, SIZE_ERROR)], SIZE_ERROR)
  .refine((size) => !(megabytes(size) < 16), `${SIZE_ERROR}, and 16m at least`);

const perMillion = asNumber(z.number().nonnegative());

const Model = strictMap({
  provider: oneOf(ProviderName.options).optional().describe("The API that it speaks. Needs trust."),
  id: text("The provider's name for it. Default: the name of this entry."),
  baseUrl: text("Its endpoint. Needs trust."),
  keyEnv: text("The variable that holds its key on the worker. Needs trust."),
  headers: mapOf(FilledText)
    .optional()
    .describe(`Headers to send it. Write a secret as \${VARIABLE}, which the worker fills in. Needs trust.`),
  window: whole(1, "Its context window, in tokens."),
  maxOutput: whole(1, "The most tokens in one reply."),
  price: strictMap({
    input: perMillion,
    output: perMillion,
    cacheRead: perMillion.optional(),
    cacheWrite: perMillion.optional(),
  })
    .optional()
    .describe("US dollars per million tokens. Needs trust, since the budget rests on it."),
});

export const Settings = strictMap({
  $schema: Text.optional(),
  model: text("The root agent's model: opus, sonnet, haiku, a model's id, or a name in `models`."),
  verify: text("The command that must pass, in a fresh sandbox, before a run is completed."),
  outputStyle: text(
    "How the root agent writes: Default, Concise, Explanatory, Learning, Proactive, or a style of yours.",
  ),
  checks: strictMap({
    paths: list("Globs of check files, beside the tests and runner config that conventions name."),
    mayChange: list("Globs of check files whose changes raise no doubt."),
    heldOut: list("Globs of checks that only `verify` sees. No agent sees them or their output."),
    results: list("Globs of the JUnit files that `verify` writes, where its output is not enough."),
    review: oneOf(["auto", "always", "never"])
      .optional()
      .describe("When the reviewer runs. Default: auto, on a doubt."),
  })
    .optional()
    .describe("How a result is proved. Globs start at the repository's root."),
  image: text("The Docker image that tasks run in."),
  sandbox: strictMap({
    ...SandboxSettings.out.shape,
    include: list("Globs of ignored files or folders that tasks get, beside the carried ones. Needs trust."),
    carry: list("Ignored folders that tasks get, by name, at any depth, in place of those that Cordon finds."),
    mounts: list("Folders of this machine that tasks may read. Needs trust."),
    image: text("The same as `image`."),
    memory: Size.optional().describe("The memory of one task, such as 4g. A bare number is megabytes."),
    cpus: amount("The processors of one task."),
    processes: whole(1, "The most processes in one task."),
    disk: Size.optional().describe("The disk space for one task's files, such as 10g. A bare number is megabytes."),
  })
    .optional()
    .describe("What every task of a run may touch."),
  permissions: PermissionSettings.optional().describe("Rules for tool calls. Deny beats ask, and ask beats allow."),
  permissionMode: Mode.optional().describe("`plan` is read-only, and `dontAsk` denies in place of asking."),
  budget: BudgetSettings.optional().describe("Limits for a whole run."),
  setup: strictMap({
    run: FilledText.describe("The command that installs dependencies, in a sandbox."),
    keys: list("The files that decide its result. It runs again when they change."),
    network: list("Hosts that it may reach. Needs trust."),
    env: list("Variables that it gets and no task does, such as a registry's token. Needs trust."),
  })
    .optional()
    .describe("How to install dependencies where yours cannot be carried in."),
  services: mapOf(
    strictMap({
      run: FilledText.describe("The command that starts it, at the repository's root."),
      ready: FilledText.describe("A command that exits 0 once it can be used."),
      timeout: amount("The seconds that it has to become ready. Default: 60."),
    }),
  )
    .optional()
    .describe("Servers by name, started in this order inside each sandbox that runs a command."),
  models: mapOf(Model).optional().describe("Other models, endpoints and prices, by name."),
  compactAt: whole(20_000, "The context size, in tokens, at which to compact. Default: 200000."),
  hooks: strictMap(Object.fromEntries(HookEvent.options.map((event) => [event, HookGroups.optional()])))
    .optional()
    .describe("Hooks by event, in Claude Code's shape."),
  disableAllHooks: Flag.optional().describe("Turns off the repository's hooks or, in your own file, all."),
  mcpServers: mapOf(ServerEntry).optional().describe("MCP servers by name, as in .mcp.json."),
  extensions: list("JavaScript or TypeScript modules, relative to this file. They run unsandboxed. Needs trust."),
}).describe("Cordon's settings for a repository or a user.");
export type Settings = z.output<typeof Settings>;
