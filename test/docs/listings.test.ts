// What the manual shows but no page's run reaches: commands that cannot run here, those in prose, and config files.
import { execFileSync } from "node:child_process";
import { parse } from "unbash";
import { expect, test } from "vitest";
import { parse as parseYaml } from "yaml";
import { planBatch } from "../../interfaces/api/index.js";
import { createProgram } from "../../interfaces/cli/program.js";
import { project } from "../config/fixture.js";
import { whyNotRun } from "./not-run.js";
import { PAGES, stepsOf, tokensOf } from "./pages.js";

const all = (pick) => PAGES.flatMap((page) => pick(page).map((found) => ({ page, ...found })));
const steps = all(stepsOf);

const unrun = steps.flatMap(({ page, command }) => {
  const line = command && whyNotRun(command) && /(?:^|-- |=\S+ )(cordon [a-z][^|]*)/.exec(command)?.[1];
  return line ? [{ page, line }] : [];
});

test.each(unrun)("$page: $line parses", async ({ line }) => {
  const program = createProgram();
  for (const command of program.commands) command.action(() => {});
  const words = parse(line).commands[0].command.args.map(({ value }) => value);
  await expect(program.parseAsync(words, { from: "user" })).resolves.toBe(program);
});

test("a command in prose or a table exists, and has the flags that it is given", () => {
  const { commands } = createProgram();
  const spans = all((page) =>
    tokensOf(page).filter(({ type, text }) => type === "codespan" && /^cordon [a-z]/.test(text)),
  );
  const wrong = spans.filter(({ text }) => {
    const command = commands.find((one) => one.name() === text.split(/\s/)[1]);
    const flags =
      text
        .split(" -- ")[0]
        .replace(/"[^"]*"/g, "")
        .match(/--[a-z][a-z-]*/g) ?? [];
    return !command || flags.some((flag) => flag !== "--help" && !command.options.some(({ long }) => long === flag));
  });
  expect(spans.length).toBeGreaterThan(100);
  expect(wrong.map(({ page, text }) => `${page}: ${text}`)).toEqual([]);
});

/** A listing that the page gives no path is known by its shape. */
function pathOf({ lang, text, path }): string | undefined {
  if (path) return path;
  if (lang === "markdown" && text.startsWith("---")) return "agents/shown.md";
  const value = lang === "yaml" && parseYaml(text);
  if (!value || Array.isArray(value)) return undefined;
  if (value.name || value.tools) return "agents/fragment.md";
  return value.tasks ? "batch.yaml" : "cordon.yaml";
}

const configs = steps.flatMap((step) => {
  const path = pathOf(step);
  return /agents\/.*\.md$|(cordon|batch)\.yaml$/.test(path) ? [{ ...step, path }] : [];
});

test.each(configs)("$page: its $path loads (%#)", async ({ page, path, text }) => {
  const beside = steps.filter((step) => step.page === page && step.path).map((step) => [step.path, step.text]);
  const { root, env, load } = project({
    ...Object.fromEntries(beside),
    "packages/api/index.js": "",
    "~/datasets/fixtures/data": "",
    [path]: path.endsWith("fragment.md") ? `---\n${text}description: An agent.\n---\nIts prompt.\n` : text,
  });
  expect((await load({ trust: true })).problems).toEqual([]);
  if (path !== "batch.yaml") return;
  const commit = "-c user.name=Test -c user.email=test@example.com commit --allow-empty --message=Begin";
  execFileSync("git", commit.split(" "), { cwd: root, env });
  expect((await planBatch({ file: path, cwd: root, env })).tasks).not.toEqual([]);
});
