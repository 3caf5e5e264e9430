// The commands that check and maintain a repository: doctor, trust, memory and gc.

import { spawnSync } from "node:child_process";
import type { Command } from "commander";
import { packagePath, stateHome } from "../../../core/util/places.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { DAY_MS } from "../../../core/util/time.js";
import { clearMemory, listMemory } from "../../../orchestrator/config/memory.js";
import type { TrustRequest } from "../../../orchestrator/config/trust.js";
import { listTrustRequests, trustProject, untrustProject } from "../../../orchestrator/config/trust-project.js";
import { dotted } from "../../../orchestrator/run/view/format.js";
import type { Finding } from "../../api/doctor.js";
import { collectGarbage } from "../../api/index.js";
import {
  accessFlags,
  duration,
  type JsonFlag,
  jsonFlag,
  nonEmpty,
  type RunFlags,
  redisFlag,
  runOptions,
  sandboxFlags,
  trustFlag,
} from "../flags.js";
import { currentRepository } from "../input.js";
import { note, print, printJson, say } from "../output.js";
import { canAsk, confirm } from "../terminal.js";
import { cut, hangingIndent, printable } from "../views/layout.js";
import { mark, type Style, styleOf } from "../views/style.js";

const MARKED_AS = { ok: "completed", warning: "blocked", failed: "failed" } as const;

export const doctorCommand = (command: Command) =>
  jsonFlag(trustFlag(accessFlags(redisFlag(sandboxFlags(command)))))
    .option("--fix", "install bubblewrap, redis-server and git where they are missing")
    .option("--live", "spend a few cents to try each model: a tool call, a second turn and the cache")
    .option("--verify <command>", "try this command instead of the configured one", nonEmpty)
    .action(async (flags: RunFlags & { fix?: boolean; live?: boolean }) => {
      if (flags.fix) install();
      // Loaded only here, since it brings in the Redis client and the sandboxes, which most commands never need.
      const { checkSetup } = await import("../../api/doctor.js");
      const checks: Finding[] = [];
      for await (const finding of checkSetup({ ...runOptions(flags), live: flags.live })) {
        checks.push(finding);
        if (!flags.json) print(findingLines(styleOf(), finding));
      }
      const failures = checks.filter(({ state }) => state === "failed").length;
      if (flags.json) printJson({ ok: failures === 0, checks });
      else print(["", conclusion(checks, failures)]);
      if (failures > 0) process.exitCode = 2;
    });

function conclusion(checks: Finding[], failures: number): string {
  if (failures > 0) return `${plural(failures, "thing")} to fix before a run can work.`;
  return checks.some(({ name, state }) => name === "repository" && state === "ok")
    ? "Cordon is ready."
    : "This machine is ready. To check the model and the tests too, run cordon doctor in a repository.";
}

/** Its exit status is ignored: the checks that follow show what is still missing. */
function install(): void {
  if (process.platform === "linux") {
    spawnSync("/bin/sh", [packagePath("assets", "install-programs.sh"), "git", "bwrap", "redis-server"], {
      stdio: [0, 2, 2],
    });
  } else note("--fix works only on Linux. Here, install git and Docker, which provides both the sandbox and Redis.");
}

const findingLines = (style: Style, { name, state, detail, output }: Finding): string[] => [
  ...hangingIndent(style, `${mark(style, MARKED_AS[state])} ${name.padEnd(11)} `, printable(detail)),
  ...(output ? printable(output).split("\n") : []).map((line) =>
    style.dim(cut(`${" ".repeat(14)}│ ${line}`, style.width)),
  ),
];

interface TrustFlags extends JsonFlag {
  yes?: boolean;
  list?: boolean;
  revoke?: boolean;
}

export const trustCommand = (command: Command) =>
  jsonFlag(command)
    .option("-y, --yes", "do not ask on a terminal")
    .option("--list", "only show what the repository asks for")
    .option("--revoke", "forget all trust in this repository")
    .action(async ({ json, yes, list, revoke }: TrustFlags) => {
      const repository = await currentRepository();
      if (revoke) {
        const revoked = untrustProject(repository);
        return json
          ? printJson({ revoked })
          : say(revoked ? "This repository is no longer trusted." : "This repository was not trusted.");
      }
      let asked = await listTrustRequests(repository);
      const fresh = asked.filter(({ trusted }) => !trusted).length;
      const asks = fresh > 0 && !list && !yes && canAsk();
      if (asks || !json) printRequests(asked, json ? process.stderr : process.stdout);
      if (fresh > 0 && !list) {
        const agreed = !asks || (await confirm("Allow all of this, in every run here?"));
        if (agreed) asked = await trustProject(repository, asked);
        else process.exitCode = 1;
        note(
          agreed
            ? `Trusted ${plural(fresh, "new item")}. Whatever changes will need trust again.`
            : "Nothing new is trusted.",
        );
      }
      if (json) printJson({ asked });
    });

function printRequests(asked: TrustRequest[], stream: NodeJS.WriteStream): void {
  const style = styleOf(stream);
  const lines = asked.flatMap(({ what, file, line, trusted }) => {
    const place = dotted(`${oneLine(file)}:${line}`, trusted && "trusted");
    return hangingIndent(
      style,
      `  ${mark(style, trusted ? "completed" : "unverified")} `,
      `${what}  ${style.dim(place)}`,
    );
  });
  const heading = `This repository's config asks for ${lines.length > 0 ? "this outside the sandbox:" : "nothing outside the sandbox."}`;
  print([heading, ...lines], stream);
}

export const memoryCommand = (command: Command) =>
  jsonFlag(command)
    .argument("[agent]", "one agent (default: all)")
    .option("--clear", "forget the notes")
    .action(async (agent: string | undefined, { json, clear }: JsonFlag & { clear?: boolean }) => {
      const { root, env } = await currentRepository();
      const home = stateHome(env);
      const none = `${agent === undefined ? "No agent keeps" : `${oneLine(agent)} keeps no`} notes on this repository.`;
      if (clear) {
        const cleared = clearMemory(home, root, agent);
        return json
          ? printJson({ cleared })
          : say(cleared.length > 0 ? `Cleared the notes of ${formatList(cleared)}.` : none);
      }
      const memories = listMemory(home, root).filter(
        (one) => one.agent.toLowerCase() === (agent ?? one.agent).toLowerCase(),
      );
      if (json) return printJson({ memories });
      if (memories.length === 0) return note(none);
      const style = styleOf();
      const lines = memories.flatMap(({ agent, file, notes }) => [
        "",
        `${style.bold(oneLine(agent))}  ${style.dim(oneLine(file, 4096))}`,
        ...hangingIndent(style, "  ", printable(notes)),
      ]);
      print(lines.slice(1));
    });

const age = (text: string) => (text.trim() === "0" ? 0 : duration(text));

export const gcCommand = (command: Command) =>
  jsonFlag(command)
    .option("--older-than <time>", "remove archives of this age, or 0 for any (default: 30d)", age)
    .option("--dry-run", "list what would be removed, and remove nothing")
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
