// A key that limits an agent fails open when it is misspelt, so anything close to one is an error.
import { fold, nearest } from "./spelling.js";

const LIMITING = [
  ...["tools", "disallowedTools", "sandbox", "sandbox_mode", "readonly", "budget", "maxTurns", "maxSteps", "steps"],
  ...["permissions", "permission", "permissionMode", "defaultMode", "deny", "ask", "verify", "hooks", "onFailure"],
];

/** Limits under another name, or at the wrong level. */
const MEANT = new Map([
  ["allowedtools", "tools"],
  ["allowtools", "tools"],
  ["deniedtools", "disallowedTools"],
  ["excludetools", "disallowedTools"],
  ["excludedtools", "disallowedTools"],
  ["denied", "deny"],
  ...["write", "hide", "network", "env"].map((key) => [key, `sandbox.${key}`] as const),
  ...["deny", "ask"].map((key) => [key, `permissions.${key}`] as const),
  ...["usd", "minutes"].map((key) => [key, `budget.${key}`] as const),
]);

/** The limit that a key is, or was meant to be, in a map that takes `keys`. */
export function limitMeant(key: string, keys: readonly string[]): string | undefined {
  const limits = keys.filter((known) => LIMITING.includes(known));
  const meant = MEANT.get(fold(key));
  return nearest(key, limits) ?? (limits.includes(meant?.split(".")[0] ?? "") ? meant : undefined);
}
