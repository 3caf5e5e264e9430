// The flags that commands share, and the library's options that they stand for.

import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import { EngineName } from "../../core/protocol/engines.js";
import type { Budget } from "../../core/protocol/grant.js";
import type { Approvals } from "../../core/protocol/run.js";
import type { Widening } from "../api/index.js";
import type { HostOptions, RunOptions, SandboxChoice } from "../api/types.js";
import { note, notice } from "./output.js";
import { canAsk } from "./terminal.js";

export interface JsonFlag {
  json?: boolean;
}

export const jsonFlag = (command: Command, what = "print JSON"): Command => command.option("--json", what);

export const runArgument = (what = "a run's id, a unique prefix, or last"): Argument =>
  new Argument("[run]", what).default("last", "last");

export const taskArgument = (): Argument => runArgument("a run or one of its tasks, such as last or last.2");

export interface RedisFlag {
  redis?: string;
}

export const redisFlag = (command: Command): Command =>
  command.option("--redis <url>", "a shared Redis, whose workers do the work (default: CORDON_REDIS_URL)", nonEmpty);

interface SandboxFlags {
  sandbox?: SandboxChoice;
  image?: string;
}

export const sandboxFlags = (command: Command): Command =>
  command
    .addOption(new Option("--sandbox <kind>", "where tasks run").choices(["auto", "bubblewrap", "docker"]))
    .option("--image <ref>", "the Docker image for tasks", nonEmpty);

export interface HostFlags extends RedisFlag, SandboxFlags {
  concurrency?: number;
  detach?: boolean;
}

export const hostFlags = (command: Command): Command =>
  redisFlag(sandboxFlags(command)).option(
    "--concurrency <n>",
    "how many tasks work at once (default: 16)",
    wholeNumber,
  );

export const detachFlag = (command: Command): Command =>
  command.option("--detach", "work in the background, and print the run's id");

export const hostOptions = ({ redis, sandbox, image, concurrency, detach }: HostFlags): HostOptions => ({
  redis,
  sandbox,
  image,
  concurrency,
  detach,
  onNotice: notice,
});

export interface LimitFlags {
  maxUsd?: number;
  maxSteps?: number;
  timeout?: number;
}

export const limitFlags = (command: Command): Command =>
  command
    .option("--max-usd <dollars>", "the most that the whole run may cost", money)
    .option("--max-steps <n>", "the most steps that the whole run may take", wholeNumber)
    .option("--timeout <time>", "how long the run may take, such as 90s or 1h30m", duration);

export const budgetFromFlags = ({ maxUsd, maxSteps, timeout }: LimitFlags): Budget => ({
  ...(maxUsd !== undefined && { usd: maxUsd }),
  ...(maxSteps !== undefined && { steps: maxSteps }),
  ...(timeout !== undefined && { minutes: timeout / 60_000 }),
});

export interface AccessFlags {
  allowHost?: string[];
  env?: string[];
}

export const accessFlags = (command: Command): Command =>
  command
    .option("--allow-host <host>", "let tasks reach host, *.host or host:port (repeatable)", list)
    .option("--env <name>", "let tasks have this variable (repeatable)", list);

export const trustFlag = (command: Command): Command =>
  command.option("--trust", "let the repository's config reach outside the sandbox, this once");

export type WideningFlags = AccessFlags & { trust?: boolean; allowWrites?: boolean };

export const wideningFlags = (command: Command): Command =>
  trustFlag(accessFlags(command)).option("--allow-writes", "let a --read-only run change files from now on");

export const wideningOf = ({ allowHost, env, trust, allowWrites }: WideningFlags): Widening => ({
  allowHosts: allowHost,
  allowEnv: env,
  trust,
  allowWrites,
});

export interface RunFlags extends JsonFlag, HostFlags, LimitFlags, AccessFlags {
  agent?: string;
  model?: string;
  engine?: EngineName;
  verify?: string;
  base?: string;
  branch?: string;
  approvals?: Approvals;
  proof?: "on" | "off";
  review?: RunOptions["review"];
  mayChange?: string[];
  readOnly?: boolean;
  trust?: boolean;
  hooks?: boolean;
}

/** For a command in which shared flags mean something of their own. */
export function withDescriptions(command: Command, descriptions: Record<string, string>): Command {
  for (const option of command.options) option.description = descriptions[option.long ?? ""] ?? option.description;
  return command;
}

export const proofFlags = (command: Command): Command =>
  command
    .option("--may-change <glob>", "check files whose changes raise no doubt (repeatable)", repeated)
    .addOption(
      new Option("--review <when>", "when a reviewer reads the change (default: auto, on a doubt)").choices([
        "auto",
        "always",
        "never",
      ]),
    )
    .addOption(
      new Option("--proof <mode>", "off: a passing verify or a supported claim is enough").choices(["on", "off"]),
    );

export const approvalsFlag = (command: Command): Command =>
  command.addOption(
    new Option("--approvals <mode>", "for calls that need a person (default: ask on a terminal, else deny)").choices([
      "ask",
      "deny",
      "wait",
    ]),
  );

export const branchFlag = (command: Command): Command =>
  command.option("--branch <name>", "a new branch for the result (default: cordon/RUN)", nonEmpty);

export const attachFlag = (command: Command): Command =>
  command.option("--attach <file>", "a text or an image for the agent, or - for standard input (repeatable)", repeated);

export const sinceFlag = (command: Command): Command =>
  command.option("--since <time>", "only runs of the last 7d or 12h, say, or from a date such as 2026-12-01", moment);

/** The flags of any command that starts a run. */
export function runFlags(command: Command): Command {
  command
    .option("--agent <name>", "the agent that takes the job (default: orchestrator)", nonEmpty)
    .option("--model <id>", "opus, sonnet, haiku or a model's id (default: sonnet)", nonEmpty)
    .addOption(
      new Option("--engine <name>", "the program that runs the agent's turns (default: cordon)").choices(
        EngineName.options,
      ),
    )
    .option("--verify <command>", "a command that must pass on the final files", nonEmpty);
  proofFlags(command)
    .option("--read-only", "answer a question: no file may change")
    .option("--base <ref>", "start from this commit or branch, not from your working tree", nonEmpty)
    .option("--no-hooks", "run no hooks");
  for (const add of [branchFlag, approvalsFlag, limitFlags, accessFlags, trustFlag, hostFlags, detachFlag, jsonFlag])
    add(command);
  return command;
}

export function runOptions(flags: RunFlags): Omit<RunOptions, "prompt"> {
  const { agent, model, verify, base, branch, readOnly, trust, hooks, allowHost: allowHosts, env: allowEnv } = flags;
  const decided = { budget: budgetFromFlags(flags), approvals: approvalMode(flags), ...proofOptions(flags) };
  return {
    ...hostOptions(flags),
    ...decided,
    agent,
    model,
    engine: flags.engine,
    verify,
    base,
    branch,
    readOnly,
    trust,
    hooks,
    allowHosts,
    allowEnv,
  };
}

/** For a flag that may be repeated, and whose values may hold commas. */
export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, nonEmpty(text)];

const proofOptions = ({ proof, review, mayChange }: RunFlags) => ({ proof: proof !== "off", review, mayChange });

/** A run must never hang on a question that nobody can see. */
export function approvalMode({ approvals, detach }: RunFlags): Approvals {
  if (approvals === undefined) return canAsk() && !detach ? "ask" : "deny";
  if (approvals !== "ask" || detach || canAsk()) return approvals;
  note("There is no terminal to ask on, so calls that need approval are denied. --approvals wait would park them.");
  return "deny";
}

// The parsers below take values as people type them. Commander puts "... is invalid." before each error message.

const NUMBER = String.raw`(?:\d+(?:\.\d*)?|\.\d+)`;

export function money(text: string): number {
  const bare = text.trim().replace(/^(?:us)?\$\s*|^usd\s*|\s*(?:usd|dollars?|\$)$/gi, "");
  // A comma before three digits groups thousands. Before one or two, it is a decimal comma.
  const digits = /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(bare)
    ? bare.replaceAll(",", "")
    : bare.replace(/^(\d+),(\d{1,2})$/, "$1.$2");
  if (new RegExp(`^${NUMBER}$`).test(digits) && Number(digits) > 0) return Number(digits);
  const eaten =
    text === "" || text === "0" ? " The shell may have taken $5 or $10 for a variable: leave out the $." : "";
  throw new InvalidArgumentError(`Give dollars above zero, such as 5 or 0.50.${eaten}`);
}

const UNITS: [RegExp, number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000],
];

/** In milliseconds. A bare number is refused, since tools disagree on whether it means seconds or minutes. */
export function duration(text: string): number {
  let ms = 0;
  const rest = text.toLowerCase().replace(new RegExp(String.raw`(${NUMBER})\s*([a-z]+)`, "g"), (_, amount, unit) => {
    ms += Number(amount) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? Number.NaN);
    return "";
  });
  if (rest.trim() === "" && ms >= 1 && Number.isFinite(ms)) return Math.round(ms);
  throw new InvalidArgumentError("Give a time above zero with its unit, such as 90s, 10m or 1h30m.");
}

/** In milliseconds since 1970. A date means its start, in local time. */
function moment(text: string): number {
  if (!/^\d{4}-/.test(text.trim())) return Date.now() - duration(text);
  const at = Date.parse(text.trim().replace(/^[\d-]+$/, "$&T00:00"));
  if (!Number.isNaN(at)) return at;
  throw new InvalidArgumentError("Give a date such as 2026-12-01, or a time such as 7d.");
}

export const issueNumber = (text: string): number => wholeNumber(text.replace(/^\s*#/, ""));

export function wholeNumber(text: string): number {
  const digits = text.trim().replace(/[,_](?=\d{3}\b)/g, "");
  if (/^\d{1,9}$/.test(digits) && Number(digits) > 0) return Number(digits);
  throw new InvalidArgumentError("Give a whole number above zero.");
}

export function aboveZero(text: string): number {
  if (new RegExp(`^${NUMBER}$`).test(text.trim()) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a number above zero, such as 2 or 0.5.");
}

/** In megabytes, which is also what a bare number means. */
export function memorySize(text: string): number {
  const [, amount, unit] = new RegExp(`^(${NUMBER}) ?(?:([mg])i?b?)?$`).exec(text.trim().toLowerCase()) ?? [];
  const megabytes = Number(amount) * (unit === "g" ? 1024 : 1);
  if (megabytes >= 16) return megabytes;
  throw new InvalidArgumentError("Give a size of 16m or more, such as 512m or 4g.");
}

/** An empty value is most often an unset shell variable, and must not pass for an absent flag. */
export function nonEmpty(text: string): string {
  if (text.trim() !== "") return text;
  throw new InvalidArgumentError("It is empty. Give a value, or leave the flag out.");
}

/** For a flag that may be repeated, or given a list with commas. */
export const list = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...nonEmpty(text)
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean),
];

/** A number, or a list of models. */
export const attemptsOf = (text: string): number | string[] =>
  /^[\d\s.+-]+$/.test(text) ? wholeNumber(text) : list(text);

export function jsonValue(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError(`Give JSON in single quotes, such as '{"rounds": 2}' or '"some text"'.`);
  }
}

const FLAG_GROUPS = Object.entries({
  "The job:": "verify read-only attach issue from-pr base agent model engine only limit dry-run",
  "How it is done:": "plan attempts workflow args",
  "Limits:": "max-usd max-steps timeout",
  "What tasks may do:": "allow-host env allow-writes trust approvals no-hooks",
  "The proof:": "may-change review proof",
  "The result:": "branch pr json output-schema junit markdown notify",
  "Where it runs:": "detach sandbox image concurrency redis",
}).flatMap(([heading, names]) => names.split(" ").map((name) => ({ heading, flag: `--${name}` })));

/** A command that sets a run to work has too many flags for one list, so its help gets headings. */
export function groupFlags(command: Command): void {
  if (!command.options.some(({ long }) => long === "--detach")) return;
  const placeOf = ({ long }: Option) => FLAG_GROUPS.findIndex(({ flag }) => flag === long);
  // Commander orders both the headings and their flags as this list is.
  for (const option of (command.options as Option[]).sort((a, b) => placeOf(a) - placeOf(b)))
    option.helpGroupHeading = FLAG_GROUPS[placeOf(option)]?.heading;
}
