// Just enough of GitHub's runner to run the example workflows and action.yml: steps, conditions, outputs, artifacts.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { runInNewContext } from "node:vm";
import { parse } from "yaml";
import type { World } from "../support/world.js";

interface Step {
  id?: string;
  if?: string;
  uses?: string;
  run?: string;
  "working-directory"?: string;
  with?: Record<string, string>;
  env?: Record<string, string>;
}
type Texts = Record<string, string>;

const read = (path: string) => parse(readFileSync(path, "utf8"));
const orEmpty = (texts: Texts) => new Proxy(texts, { get: (all, key: string) => all[key] ?? "" });

/** The expressions in use are JavaScript too, but for dashes in names. */
function evaluate(expression: string, context: object) {
  const format = (text: string, value: string) => text.replace("{0}", value);
  const source = expression.replace(/\.(\w+-[\w-]+)/g, '["$1"]');
  return runInNewContext(source, { ...context, format, always: () => true });
}

const expand = (text: unknown, context: object) =>
  String(text).replace(/\$\{\{(.*?)\}\}/g, (_, expression) => String(evaluate(expression, context)));

const expandAll = (texts: Texts = {}, context: object): Texts =>
  Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, expand(text, context)]));

/** A new machine runs the workflow's one job. The world's repository is the remote, and `cordon` is the action. */
export async function runWorkflow(w: World, cordon: string, file: string, given: { inputs?: Texts; event?: object }) {
  const machine = mkdtempSync(join(w.root, "runner-"));
  const [workspace, temp, bin] = ["work", "temp", "bin"].map((name) => join(machine, name)) as [string, string, string];
  for (const folder of [workspace, temp, bin]) mkdirSync(folder);
  writeFileSync(join(bin, "gh"), `#!/bin/sh\necho "$*" >>${machine}/gh.log\n[ "$2" = create ]\n`, { mode: 0o755 });
  const machineEnv = {
    ...{ GITHUB_ACTIONS: "true", GITHUB_ACTION_PATH: cordon, GITHUB_REF_NAME: "main", RUNNER_TEMP: temp },
    ...{ GITHUB_STEP_SUMMARY: join(machine, "summary.md"), PATH: `${bin}:${w.env.PATH}` },
    ...{ CORDON_HOME: undefined, ANTHROPIC_API_KEY: undefined, npm_config_offline: "true" },
  };
  const shared = { github: { token: "a-made-up-token", event: given.event }, runner: { temp }, secrets: w.env };
  let log = "";

  async function shell(script: string, env: Texts, folder = ".") {
    const GITHUB_OUTPUT = join(mkdtempSync(join(machine, "step-")), "output");
    writeFileSync(GITHUB_OUTPUT, "");
    const all = { ...machineEnv, ...env, GITHUB_OUTPUT };
    const args = ["--norc", "-e", "-o", "pipefail", "-c", script];
    const { code, stdout, stderr } = await w.launch("bash", args, all, resolve(workspace, folder)).done;
    log += stdout + stderr;
    const lines = readFileSync(GITHUB_OUTPUT, "utf8").matchAll(/^(\w+)=(.*)$/gm);
    return { ok: code === 0, outputs: Object.fromEntries(Array.from(lines, ([, name, value]) => [name, value])) };
  }

  async function use(action: string, inputs: Texts, env: Texts) {
    const { path = ".", name = "", ref = "main" } = inputs;
    const artifact = join(w.root, "artifacts", name);
    if (action.startsWith("your-org/cordon@")) {
      const { runs, ...declared } = read(join(cordon, "action.yml"));
      const part = (all: Record<string, Texts>, key: string) =>
        Object.fromEntries(Object.entries(all).map(([name, one]) => [name, one[key] ?? ""]));
      const { ok, context } = await runSteps(runs.steps, { ...part(declared.inputs, "default"), ...inputs }, env);
      return { ok, outputs: expandAll(part(declared.outputs, "value"), context) };
    }
    if (action.startsWith("actions/checkout@")) {
      const depth = inputs["fetch-depth"] === "0" ? "" : "--depth=1";
      const fetch = `git remote add origin file://${w.repo} && git fetch -q ${depth} origin ${ref}`;
      return shell(`git init -q ${path} && cd ${path} && ${fetch} && git checkout -q --detach FETCH_HEAD`, {});
    }
    if (action.startsWith("actions/upload-artifact@")) cpSync(path, artifact, { recursive: true });
    else if (action.startsWith("actions/download-artifact@")) cpSync(artifact, path, { recursive: true });
    else if (!action.startsWith("actions/setup-node@")) throw new Error(`This runner lacks ${action}.`);
    return { ok: true, outputs: {} };
  }

  async function runSteps(list: Step[], inputs: Texts, above: Texts) {
    const steps: Record<string, { outputs: Texts }> = {};
    const context = { ...shared, inputs: orEmpty(inputs), steps };
    let ok = true;
    for (const { id = "", if: condition = "true", ...step } of list) {
      steps[id] = { outputs: orEmpty({}) };
      if (!(ok || condition.includes("always()")) || !evaluate(condition, context)) continue;
      const env = { ...above, ...expandAll(step.env, context) };
      const ended: { ok: boolean; outputs: Texts } = step.uses
        ? await use(step.uses, expandAll(step.with, context), env)
        : await shell(expand(step.run, context), env, expand(step["working-directory"] ?? ".", context));
      steps[id] = { outputs: orEmpty(ended.outputs) };
      ok &&= ended.ok;
    }
    return { ok, context };
  }

  const [job] = Object.values<{ steps: Step[] }>(read(file).jobs);
  const { ok, context } = await runSteps(job?.steps ?? [], given.inputs ?? {}, {});
  const left = (name: string) => (existsSync(join(machine, name)) ? readFileSync(join(machine, name), "utf8") : "");
  return { ok, log, outputs: { ...context.steps.cordon?.outputs }, gh: left("gh.log"), summary: left("summary.md") };
}
