// Checks what a caller passed, so that a mistake is a `UsageError` before anything starts.

import * as z from "zod";
import { isReserved } from "../../core/policy/access.js";
import { hostProblem } from "../../core/policy/hosts.js";
import { ruleProblem } from "../../core/policy/rules.js";
import { Checks, Resources } from "../../core/protocol/config.js";
import { EngineChoice } from "../../core/protocol/engines.js";
import { Budget, Permissions, SandboxLimits } from "../../core/protocol/grant.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import type { HostOptions, RunOptions, TypedSchema } from "./types.js";

export const DEFAULT_CONCURRENCY = 16;
const MAX_TEXT = 1_000_000;

const Narrowing = SandboxLimits.extend({
  permissions: Permissions.pick({ ask: true, deny: true }).strict().optional(),
  budget: Budget.strict().optional(),
  verify: z.string().optional(),
}).strict();

export const defaultRedis = (env: Env): string | undefined => env.CORDON_REDIS_URL?.trim() || undefined;

export function checkOneOf(name: string, value: unknown, allowed: readonly string[]): void {
  if (value === undefined || allowed.some((one) => one === value)) return;
  throw new UsageError(`${name} is one of ${allowed.join(", ")}, not "${oneLine(String(value), 40)}".`);
}

export function checkHosting({ sandbox, concurrency }: Pick<HostOptions, "sandbox" | "concurrency">): void {
  checkOneOf("The sandbox", sandbox, ["auto", "bubblewrap", "docker"]);
  if (concurrency !== undefined && !(Number.isInteger(concurrency) && concurrency > 0)) {
    throw new UsageError("The concurrency must be a whole number above 0.");
  }
}

export function checkGrants({ allowHosts = [], allowEnv = [] }: Pick<RunOptions, "allowHosts" | "allowEnv">): void {
  const problem = allowHosts.map(hostProblem).find(Boolean);
  if (problem) throw new UsageError(`The host ${problem}.`);
  for (const name of allowEnv) {
    // What follows an equals sign may be a secret, so it is not repeated.
    const [before = ""] = name.split("=", 1);
    if (before !== name)
      throw new UsageError(`Give the name ${oneLine(before, 60)} alone. Its value is read from the environment.`);
    if (!/^[A-Za-z_]\w*$/.test(name)) throw new UsageError(`"${oneLine(name, 60)}" is not the name of a variable.`);
    if (isReserved(name)) throw new UsageError(`${name} is never given to a task. Leave it out.`);
  }
}

export function checkShape(name: string, schema: z.ZodType, value: unknown): void {
  const issue = schema.optional().safeParse(value).error?.issues[0];
  if (issue) throw new UsageError(`${[name, ...issue.path].join(".")} cannot be used. ${issue.message}.`);
}

export const checkBudget = (budget: Budget | undefined): void => checkShape("budget", Budget.strict(), budget);

export const checkResources = (resources: unknown): void => checkShape("resources", Resources.strict(), resources);

export function checkRunOptions(options: Omit<RunOptions, "prompt">): void {
  checkHosting(options);
  checkGrants(options);
  checkGrants({ allowHosts: options.narrow?.network });
  checkBudget(options.budget);
  checkOneOf("The approvals mode", options.approvals, ["ask", "deny", "wait"]);
  checkOneOf("The review mode", options.review, Checks.shape.review.options);
  checkShape("engine", EngineChoice, options.engine);
  checkShape("proof", z.boolean(), options.proof);
  checkShape("mayChange", z.array(z.string().trim().min(1)), options.mayChange);
  if (options.proof === false && options.review === "always")
    throw new UsageError("The review is part of the proof, which is off. Turn the proof on, or leave the review out.");
  checkShape("narrow", Narrowing, options.narrow);
  const problem = Object.values(options.narrow?.permissions ?? {})
    .flat()
    .map((rule) => rule && ruleProblem(rule))
    .find(Boolean);
  if (problem) throw new UsageError(`The rule ${problem}`);
}

export function checkText(what: "prompt" | "message", text: unknown): void {
  if (typeof text !== "string" || !text.trim()) throw new UsageError(`The ${what} is empty. Say what is to be done.`);
  if (text.length <= MAX_TEXT) return;
  throw new UsageError(`The ${what} is over a million characters. Put the material in a file and name that.`);
}

/** The JSON Schema of what the model is to write. */
export function outputSchema(output: RunOptions["output"]): Record<string, unknown> | undefined {
  if (output === undefined) return undefined;
  const refusal = "The output schema must be a zod 4 schema or a JSON Schema object";
  if (typeof output !== "object" || output === null || Array.isArray(output)) throw new UsageError(`${refusal}.`);
  try {
    const standard = "~standard" in output ? (output as TypedSchema<unknown>)["~standard"] : undefined;
    const { $schema, ...schema }: Record<string, unknown> = standard?.jsonSchema.input({ target: "draft-2020-12" }) ?? {
      ...output,
    };
    return schema;
  } catch (error) {
    throw new UsageError(`${refusal} that describes plain JSON: ${oneLine(messageOf(error))}.`);
  }
}
