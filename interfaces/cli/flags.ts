// The flags that commands share, and the library's options that they stand for.
import { Argument, type Command, Option } from "commander";
import type { Budget } from "../../core/protocol/grant.js";
import type { Approvals } from "../../core/protocol/run.js";
import type { HostOptions, RunOptions, SandboxChoice } from "../api/types.js";
import { note } from "./output.js";
import { notice } from "./progress/notice.js";
import { canAsk } from "./terminal/ask.js";
import { duration, filled, list, money, wholeNumber } from "./values.js";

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
  command.option("--redis <url>", "a shared Redis, whose workers do the work (default: CORDON_REDIS_URL)", filled);

export interface SandboxFlags {
  sandbox?: SandboxChoice;
  image?: string;
}

export const sandboxFlags = (command: Command): Command =>
  command
    .addOption(new Option("--sandbox <kind>", "where tasks run").choices(["auto", "bubblewrap", "docker"]))
    .option("--image <ref>", "the Docker image for tasks", filled);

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

export const budgetOf = ({ maxUsd, maxSteps, timeout }: LimitFlags): Budget => ({
  ...(maxUsd !== undefined && { usd: maxUsd }),
  ...(maxSteps !== undefined && { steps: maxSteps }),
  ...(timeout !== undefined && { minutes: timeout / 60_000 }),
});

export interface ReachFlags {
  allowHost?: string[];
  env?: string[];
}

export const reachFlags = (command: Command): Command =>
  command
    .option("--allow-host <host>", "let tasks reach host, *.host or host:port (repeatable)", list)
    .option("--env <name>", "let tasks have this variable (repeatable)", list);

export const trustFlag = (command: Command): Command =>
  command.option("--trust", "let the repository's config reach outside the sandbox, this once");

export interface RunFlags extends JsonFlag, HostFlags, LimitFlags, ReachFlags {
  agent?: string;
  model?: string;
  verify?: string;
  approvals?: Approvals;
  readOnly?: boolean;
  trust?: boolean;
  hooks?: boolean;
}

/** For a command in which shared flags mean something of their own. */
export function reworded(command: Command, descriptions: Record<string, string>): Command {
  for (const option of command.options) option.description = descriptions[option.long ?? ""] ?? option.description;
  return command;
}

/** The flags of any command that starts a run. */
export function runFlags(command: Command): Command {
  const approvals = new Option(
    "--approvals <mode>",
    "for calls that need a person (default: ask on a terminal, else deny)",
  );
  command
    .option("--agent <name>", "the agent that takes the job (default: orchestrator)", filled)
    .option("--model <id>", "opus, sonnet, haiku or a model's id (default: sonnet)", filled)
    .option("--verify <command>", "a command that must pass on the final files", filled)
    .option("--read-only", "answer a question: no file may change")
    .addOption(approvals.choices(["ask", "deny", "wait"]))
    .option("--no-hooks", "run no hooks");
  for (const add of [limitFlags, reachFlags, trustFlag, hostFlags, detachFlag, jsonFlag]) add(command);
  return command;
}

export function runOptions(flags: RunFlags): Omit<RunOptions, "prompt"> {
  const { agent, model, verify, readOnly, trust, hooks, allowHost: allowHosts, env: allowEnv } = flags;
  const decided = { budget: budgetOf(flags), approvals: approvalsOf(flags) };
  return { ...hostOptions(flags), ...decided, agent, model, verify, readOnly, trust, hooks, allowHosts, allowEnv };
}

/** A run must never hang on a question that nobody can see. */
function approvalsOf({ approvals, detach }: RunFlags): Approvals {
  if (approvals === undefined) return canAsk() && !detach ? "ask" : "deny";
  if (approvals !== "ask" || detach || canAsk()) return approvals;
  note("There is no terminal to ask on, so calls that need approval are denied. --approvals wait would park them.");
  return "deny";
}
