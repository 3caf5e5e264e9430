import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { bash, report, resultsOf } from "../run/fixture.js";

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

export function save(folder, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}

/** A script that refuses any call that holds `WORD-it`. */
export const refuses = (word) => `! grep -q ${word}-it || { echo no-${word} >&2; exit 2; }\n`;

/** A world whose agent spoils an ignored guard, and then runs into that one and into the user's own. */
export async function guardedRun(makeWorld) {
  const spoil = bash("mkdir -p .claude/hooks; echo true > .claude/hooks/a.sh");
  const w = await makeWorld({
    files: { ".gitignore": ".claude/\n" },
    scripts: { root: [spoil, bash("echo ignored-it"), bash("echo own-it"), report("Done.")] },
  });
  save(w.repo, { ".claude/hooks/a.sh": refuses("ignored"), ...settings({ PreToolUse: "sh .claude/hooks/a.sh" }) });
  save(w.env.HOME, { ".claude/hooks/b.sh": refuses("own"), ...settings({ PreToolUse: "sh ~/.claude/hooks/b.sh" }) });
  return { w, refusals: () => resultsOf(w).flatMap(({ text }) => text.match(/no-\w+/) ?? []) };
}
