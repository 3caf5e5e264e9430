import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import { shellWord } from "../../../core/protocol/names.js";
import { UsageError } from "../../../core/util/errors.js";
import { startRun } from "../../api/index.js";
import { attend } from "../attend.js";
import { createProject } from "../demo/project.js";
import { JOB, VERIFY } from "../demo/script.js";
import { scriptedEnvironment } from "../demo/scripted.js";
import { jsonFlag, limitFlags, type RunFlags, runOptions, sandboxFlags } from "../flags.js";
import { print } from "../output.js";
import { filled } from "../values.js";
import { hang } from "../views/layout.js";
import { isTerminal, styleOf } from "../views/style.js";

const SCRIPTED =
  "Only the model is scripted: it runs on this machine, needs no key, and the costs shown are not charged. The queue, sandboxes, tests and merges are real. One agent will claim success too early.";
const LIVE = "A real model does the job, with your key.";
/** Long enough for a person to follow the tree. */
const PAUSE_MS = 700;

export default (command: Command) =>
  jsonFlag(sandboxFlags(limitFlags(command)))
    .option("--live", "give the job to a real model, for at most $2 unless --max-usd says otherwise")
    .option("--model <id>", "the model to use with --live (default: sonnet)", filled)
    .action(async ({ live, ...flags }: RunFlags & { live?: boolean }) => {
      const style = styleOf(process.stderr);
      const tell = (text: string) => print([...hang(style, "", text), ""], process.stderr);
      const folder = mkdtempSync(join(tmpdir(), "cordon-demo-"));
      const cwd = join(folder, "project");
      try {
        createProject(cwd);
        const pause = isTerminal(process.stderr) ? PAUSE_MS : 0;
        const env = live ? process.env : await scriptedEnvironment(join(folder, "home"), pause);
        const options = runOptions({ maxUsd: live ? 2 : undefined, ...flags });
        const run = await startRun({ ...options, cwd, env, prompt: JOB, verify: VERIFY });
        tell(`${style.bold("Demo:")} a small project has three failing modules. ${live ? LIVE : SCRIPTED}`);
        await attend(Promise.resolve(run), flags);
      } catch (error) {
        // After any other fault, the folder may hold work that was paid for.
        if (error instanceof UsageError) rmSync(folder, { recursive: true, force: true });
        throw error;
      }
      const unlinked = process.env.npm_lifecycle_event === "start" ? "npm link; " : "";
      tell(`\nTo try those commands on the demo's project: ${unlinked}cd ${shellWord(cwd)}`);
    });
