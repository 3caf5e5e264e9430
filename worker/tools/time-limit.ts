// Work on other people's text that could take hours. While it runs, a worker renews none of its leases.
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
