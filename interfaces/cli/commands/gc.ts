import type { Command } from "commander";
import { plural } from "../../../core/util/text.js";
import { DAY_MS } from "../../../core/util/time.js";
import { collectGarbage } from "../../api/index.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { printJson, say } from "../output.js";
import { duration } from "../values.js";

const age = (text: string) => (text.trim() === "0" ? 0 : duration(text));

export default (command: Command) =>
  jsonFlag(command)
    .option("--older-than <time>", "the age at which an archive goes, or 0 for any (default: 30d)", age)
    .option("--dry-run", "say what would go, and remove nothing")
    .action(async ({ json, olderThan, dryRun }: JsonFlag & { olderThan?: number; dryRun?: boolean }) => {
      const collected = await collectGarbage({
        days: olderThan === undefined ? undefined : olderThan / DAY_MS,
        dryRun,
      });
      if (json) return printJson(collected);
      const { removed, kept, bytes } = collected;
      for (const { run, reason } of kept) say(`Kept ${run}: ${reason}`);
      const [remove, free] = dryRun ? ["Would remove", "free"] : ["Removed", "freed"];
      say(`${remove} ${plural(removed.length, "run")} and ${free} ${(bytes / 1e6).toFixed(1)} MB.`);
    });
