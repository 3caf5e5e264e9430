import type { Command } from "commander";
import { planBatch, startBatch } from "../../api/index.js";
import { attendForCi, type OutputFlags, outputFlags } from "../ci/outputs.js";
import { type RunFlags, reworded, runFlags, runOptions } from "../flags.js";
import { print, printJson } from "../output.js";
import { styleOf } from "../views/style.js";

const WORDING = {
  "--agent": "the agent of tasks that name none (default: implementer)",
  "--model": "the model of tasks that name none",
  "--verify": "a command that must pass on the merged tree",
  "--approvals": "for calls that need a person; a batch never prompts, so ask denies (default: deny)",
};

export default (command: Command) =>
  outputFlags(reworded(runFlags(command), WORDING))
    .argument("<file>", "a batch file, in YAML or JSON")
    .option("--dry-run", "print every task with its grant, and start nothing")
    .action(async (file: string, flags: RunFlags & OutputFlags & { dryRun?: boolean }) => {
      // A batch never prompts: nobody could keep up with the questions of a hundred tasks.
      const approvals = flags.approvals === "wait" ? "wait" : "deny";
      const options = { ...runOptions({ ...flags, approvals }), file };
      if (!flags.dryRun) return attendForCi(() => startBatch(options), flags);
      const plan = await planBatch(options);
      if (flags.json) printJson(plan);
      else print((await import("../views/plan.js")).planView(styleOf(), plan));
    });
