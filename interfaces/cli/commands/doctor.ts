import { spawnSync } from "node:child_process";
import type { Command } from "commander";
import { packagePath } from "../../../core/util/places.js";
import { plural } from "../../../core/util/text.js";
import { examine } from "../doctor/examine.js";
import type { Finding } from "../doctor/finding.js";
import { jsonFlag, type RunFlags, reachFlags, redisFlag, runOptions, sandboxFlags, trustFlag } from "../flags.js";
import { note, print, printJson } from "../output.js";
import { filled } from "../values.js";
import { cut, hang, quoted } from "../views/layout.js";
import { mark, type Style, styleOf } from "../views/style.js";

const MARKED_AS = { ok: "completed", warning: "blocked", failed: "failed" } as const;

export default (command: Command) =>
  jsonFlag(trustFlag(reachFlags(redisFlag(sandboxFlags(command)))))
    .option("--fix", "install bubblewrap, redis-server and git where they are missing")
    .option("--verify <command>", "try this command instead of the configured one", filled)
    .action(async (flags: RunFlags & { fix?: boolean }) => {
      if (flags.fix) install();
      const checks: Finding[] = [];
      for await (const finding of examine(runOptions(flags))) {
        checks.push(finding);
        if (!flags.json) print(findingLines(styleOf(), finding));
      }
      const faults = checks.filter(({ state }) => state === "failed").length;
      if (flags.json) printJson({ ok: faults === 0, checks });
      else print(["", faults === 0 ? "Cordon is ready." : `${plural(faults, "thing")} to mend before a run can work.`]);
      if (faults > 0) process.exitCode = 2;
    });

/** The checks that follow tell how it went. */
function install(): void {
  if (process.platform === "linux") {
    spawnSync("/bin/sh", [packagePath("assets", "install-programs.sh"), "git", "bwrap", "redis-server"], {
      stdio: [0, 2, 2],
    });
  } else note("--fix works only on Linux. Here, install git and Docker, which provides both the sandbox and Redis.");
}

const findingLines = (style: Style, { name, state, detail, output }: Finding): string[] => [
  ...hang(style, `${mark(style, MARKED_AS[state])} ${name.padEnd(11)} `, quoted(detail)),
  ...(output ? quoted(output).split("\n") : []).map((line) =>
    style.dim(cut(`${" ".repeat(14)}│ ${line}`, style.width)),
  ),
];
