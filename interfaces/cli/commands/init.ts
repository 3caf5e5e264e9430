import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { propose } from "../../../orchestrator/config/propose.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { print, printJson, say } from "../output.js";
import { here } from "../project.js";
import { section } from "../views/layout.js";
import { commandTable } from "../views/report.js";
import { styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .option("--docker", "turn on `setup`, for Docker or remote workers (default: off on Linux)")
    .option("--dry-run", "print the proposal, and write nothing")
    .action(async ({ json, dryRun, docker }: JsonFlag & { dryRun?: boolean; docker?: boolean }) => {
      const { root } = await here();
      const file = join(root, "cordon.yaml");
      const proposal = propose(root, { docker: docker || process.platform !== "linux" });
      if (!dryRun) {
        const present = readdirSync(root).find((name) => /^cordon\.ya?ml$/i.test(name));
        if (present)
          throw new UsageError(
            `${present} exists already. Edit it, or see a fresh proposal with cordon init --dry-run.`,
          );
        writeFileSync(file, proposal.text, { flag: "wx" });
      }
      if (json) return printJson({ file, written: !dryRun, ...proposal });
      if (dryRun) return say(proposal.text.trimEnd());

      const style = styleOf();
      const verify = proposal.verify
        ? `Runs here must pass: ${proposal.verify}`
        : "No test command was found: set `verify` in it.";
      const next = commandTable(style, [
        ["cordon doctor", "try it in a sandbox"],
        ['cordon run "..."', "start a job"],
      ]);
      print([`Wrote ${oneLine(file, 4096)}.`, oneLine(verify, 4096), ...section(style, "Next", next)]);
    });
