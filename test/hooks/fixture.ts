import { expect } from "vitest";

export * from "../run/fixture.js";

/** Claude Code's settings. Each event has a handler or a list of them: a command, or an object that may hold a matcher. */
export function settings(events, more = {}) {
  const groupOf = (given) => {
    const { matcher, ...handler } = typeof given === "string" ? { command: given } : given;
    return { matcher, hooks: [{ type: "command", ...handler }] };
  };
  const hooks = Object.fromEntries(
    Object.entries(events).map(([event, given]) => [event, [given].flat().map(groupOf)]),
  );
  return { ".claude/settings.json": JSON.stringify({ hooks, ...more }) };
}

/** A command that prints this as JSON. */
export const prints = (value) => `echo '${JSON.stringify(value)}'`;
export const specific = (fields) => prints({ hookSpecificOutput: fields });

export const hookEvents = async (w) => (await w.trace()).filter(({ type }) => type === "hook.completed");

export const warningsLike = ({ warnings }, pattern) => warnings.filter((text) => pattern.test(text));

export const holding = (text) => expect.stringContaining(text);

/** The run's open question, once it has one. */
export async function questionOf(w, run) {
  const open = async () => (await w.cordon("show", run, "--json")).json.approvals[0];
  await expect.poll(open, { timeout: 60_000 }).toBeDefined();
  return open();
}
