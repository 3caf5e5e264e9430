// Work on other people's text that could take hours. While it runs, a worker renews none of its leases.
import { spawnSync } from "node:child_process";
import { createContext, Script } from "node:vm";
import { z } from "zod";

const LIMIT_MS = 1500;

let context: object | undefined;

/** What `work` gives, or undefined if it had to be stopped. */
export function withinLimit<T>(work: () => T): T | undefined {
  context ??= createContext();
  try {
    return new Script("work()").runInContext(Object.assign(context, { work }), { timeout: LIMIT_MS });
  } catch (error) {
    // The error belongs to the other context, so it is no `Error` here.
    if (Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  }
}

/** The time to compile a pattern can double with each of these, and nothing in this process can stop a compilation. */
const BRANCHES = /[?*+{(]/g;
const MOST_BRANCHES = 8;
const PROCESS_START_MS = 1500;
const TEST = `const [pattern, text] = JSON.parse(require("fs").readFileSync(0, "utf8"));
process.stdout.write(String(new RegExp(pattern).test(text)))`;

/** Whether a regular expression matches, or undefined if it had to be stopped. */
export function testWithinLimit(pattern: string, text: string): boolean | undefined {
  if ((pattern.match(BRANCHES)?.length ?? 0) <= MOST_BRANCHES) return withinLimit(() => new RegExp(pattern).test(text));
  const { status, stdout } = spawnSync(process.execPath, ["-e", TEST], {
    input: JSON.stringify([pattern, text]),
    env: {},
    timeout: LIMIT_MS + PROCESS_START_MS,
    killSignal: "SIGKILL",
  });
  return status === 0 ? stdout.toString() === "true" : undefined;
}

/** A JSON Schema as a check that always ends, however its patterns backtrack. */
export function schemaChecker(schema: Record<string, unknown>): z.ZodType {
  const checker = z.fromJSONSchema(schema);
  return z.unknown().transform((value, { addIssue }) => {
    const result = withinLimit(() => checker.safeParse(value));
    if (!result) addIssue("a text takes too long to hold against its pattern, which it probably does not fit");
    for (const issue of result?.error?.issues ?? []) addIssue({ ...issue });
    return result?.data;
  });
}
