import { execFileSync } from "node:child_process";
import { accessSync, constants, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { shellWord } from "../../../core/protocol/names.js";
import { codeOf, UsageError } from "../../../core/util/errors.js";
import { type Env, packagePath, stateHome, userHome } from "../../../core/util/places.js";
import { startRun } from "../../api/index.js";
import { startModelServer } from "../demo/model-server.js";
import { demoScript, JOB, VERIFY } from "../demo/script.js";
import { jsonFlag, limitFlags, nonEmpty, type RunFlags, runOptions, sandboxFlags } from "../flags.js";
import { followRun } from "../follow.js";
import { print } from "../output.js";
import { hangingIndent } from "../views/layout.js";
import { isTerminal, styleOf } from "../views/style.js";

const SCRIPTED =
  "Only the model is scripted: it runs on this machine, needs no key, and the costs shown are not charged. The queue, sandboxes, tests and merges are real. One agent will claim success too early, and then weaken a test to get its way.";
const LIVE = "A real model does the job, with your key.";
/** Long enough for a person to follow the tree. */
const PAUSE_MS = 700;

export const demoCommand = (command: Command) =>
  jsonFlag(sandboxFlags(limitFlags(command)))
    .argument("[folder]", "a new folder for the project (default: a temporary one)", nonEmpty)
    .option("--live", "give the job to a real model, for at most $2 unless --max-usd says otherwise")
    .option("--model <id>", "the model to use with --live (default: sonnet)", nonEmpty)
    .action(async (chosen: string | undefined, { live, ...flags }: RunFlags & { live?: boolean }) => {
      const style = styleOf(process.stderr);
      const announce = (text: string) => print([...hangingIndent(style, "", text), ""], process.stderr);
      if (chosen && existsSync(resolve(chosen)))
        throw new UsageError(`${chosen} already exists. Name a new folder for the demo's project.`);
      const folder = mkdtempSync(join(tmpdir(), "cordon-demo-"));
      const cwd = resolve(chosen ?? join(folder, "project"));
      try {
        createProject(cwd);
        const pause = isTerminal(process.stderr) ? PAUSE_MS : 0;
        const env = live ? process.env : await scriptedEnvironment(join(folder, "home"), pause);
        const options = runOptions({ maxUsd: live ? 2 : undefined, ...flags });
        const run = await startRun({ ...options, cwd, env, prompt: JOB, verify: VERIFY });
        announce(`${style.bold("Demo:")} a small project has three failing modules. ${live ? LIVE : SCRIPTED}`);
        await followRun(Promise.resolve(run), flags);
      } catch (error) {
        // After any other error, the folder may hold work that was paid for.
        if (error instanceof UsageError)
          for (const made of [cwd, folder]) rmSync(made, { recursive: true, force: true });
        throw error;
      }
      const unlinked = process.env.npm_lifecycle_event === "start" ? `${linkCommand()}; ` : "";
      announce(`\nTo try those commands on the demo's project:\n  ${unlinked}cd ${shellWord(cwd)}`);
    });

/** Where root installed Node, a plain `npm link` is refused to everyone else. */
function linkCommand(): string {
  try {
    accessSync(`${process.env.npm_config_global_prefix}/bin`, constants.W_OK);
    return "npm link";
  } catch {
    return "npm_config_prefix=~/.local npm link; PATH=~/.local/bin:$PATH";
  }
}

/** Makes `folder` a git repository that holds the example project, untouched by the user's git settings. */
function createProject(folder: string): void {
  cpSync(packagePath("examples", "demo"), folder, { recursive: true });
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: devNull };
  const identity = ["-c", "user.name=Cordon", "-c", "user.email=cordon@localhost"];
  const git = (...args: string[]) => execFileSync("git", [...identity, ...args], { cwd: folder, env, stdio: "pipe" });
  try {
    git("init", "--initial-branch=main");
    git("add", "--all");
    git("commit", "--message=Add three modules and their tests");
  } catch (error) {
    throw codeOf(error) === "ENOENT" ? new UsageError("git is not installed. cordon doctor --fix installs it.") : error;
  }
}

/**
 * Starts the scripted model and returns an environment that points to it. It has no key of the user's and an empty
 * home, since their own config could name a real model.
 */
async function scriptedEnvironment(emptyHome: string, pauseMs: number): Promise<Env> {
  const script = demoScript();
  const { url } = await startModelServer((request) => sleep(pauseMs, script(request)));
  const { env } = process;
  mkdirSync(emptyHome);
  return {
    DOCKER_CONFIG: join(userHome(env), ".docker"),
    ...Object.fromEntries(Object.entries(env).filter(([name]) => /^(DOCKER_\w+|XDG_RUNTIME_DIR|TMPDIR)$/.test(name))),
    PATH: [dirname(process.execPath), env.PATH].join(delimiter),
    HOME: emptyHome,
    CORDON_HOME: stateHome(env),
    ANTHROPIC_API_KEY: "made-up-key-for-the-demo",
    ANTHROPIC_BASE_URL: url,
  };
}
