// `cordon init`: proposes a cordon.yaml, and can first compare a sandbox with the user's checkout.

import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { findRepo } from "../../../core/git/repo.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { propose, renderYaml } from "../../../orchestrator/config/propose.js";
import { listTrustRequests, trustProject } from "../../../orchestrator/config/trust-project.js";
import type { Comparison } from "../../api/compare.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { note, print, printJson, say } from "../output.js";
import { canAsk, confirm } from "../terminal.js";
import { section } from "../views/layout.js";
import { commandTable } from "../views/report.js";
import { styleOf } from "../views/style.js";

interface InitFlags extends JsonFlag {
  dryRun?: boolean;
  docker?: boolean;
  compare?: boolean;
}

export const initCommand = (command: Command) =>
  jsonFlag(command)
    .option("--docker", "turn on `setup`, for Docker or remote workers (default: off on Linux)")
    .option("--compare", "run the tests here and in a sandbox, and add what that lacks (default: ask)")
    .option("--dry-run", "print the proposal, and write nothing")
    .action(init);

async function init({ json, dryRun, ...flags }: InitFlags): Promise<void> {
  const { top: root, folder } = await findRepo(process.cwd(), process.env);
  const file = join(root, "cordon.yaml");
  const present = !dryRun && readdirSync(root).find((name) => /^cordon\.ya?ml$/i.test(name));
  if (present)
    throw new UsageError(`${present} exists already. Edit it, or see a fresh proposal with cordon init --dry-run.`);

  const docker = flags.docker || process.platform !== "linux";
  if (docker && flags.compare)
    throw new UsageError(
      "--compare finds what to carry in, but here `setup` installs it. Try that with cordon doctor.",
    );
  const { building, ...proposal } = propose(root, { docker, folder });
  const asks = canAsk() && !json && !dryRun;
  const { verify } = proposal;
  const offer = `Run \`${oneLine(verify ?? "")}\` in your checkout and in a sandbox, to find what the sandbox lacks?`;
  let comparison: Comparison | undefined;
  if (verify && (flags.compare || (asks && !docker && (await confirm(offer))))) {
    // Loaded only here, since it brings in the sandboxes.
    const { compareWithCheckout } = await import("../../api/compare.js");
    comparison = await compareWithCheckout({ verify, building }, note);
    proposal.verify = comparison.verify;
    proposal.text = renderYaml(proposal, docker, comparison.lines);
    note(describeComparison(comparison));
  }
  if (!dryRun) writeFileSync(file, proposal.text, { flag: "wx" });
  if (json) return printJson({ file, written: !dryRun, ...proposal, comparison });
  if (dryRun) return say(proposal.text.trimEnd());

  const needs = (comparison?.lines.length ?? 0) > 0;
  const trusted = needs && asks && (await offerTrust(root));
  const steps: [string, string][] = [
    ["cordon doctor", "try it in a sandbox"],
    ['cordon run "..."', "start a job"],
  ];
  if (needs && !trusted) steps.unshift(["cordon trust", "let tasks have what it needs"]);
  const style = styleOf();
  const verdict = proposal.verify
    ? `Runs here must pass: ${proposal.verify}`
    : "No test command was found: set `verify` in it.";
  print([
    `Wrote ${oneLine(file, 4096)}.`,
    oneLine(verdict, 4096),
    ...section(style, "Next", commandTable(style, steps)),
  ]);
}

function describeComparison({ exit, lines, difference, byTest }: Comparison): string {
  const needs = lines.length > 0 ? ` with ${lines.join(" and ")}` : "";
  if (difference)
    return `${difference} No ignored file, variable, local server or build step closes the gap${needs && `, which remains${needs}`}.`;
  const result = exit === 0 ? "It passes in your checkout" : `It fails in your checkout (exit ${exit})`;
  return byTest
    ? `${result}, and a sandbox gives the same results${needs}.`
    : `${result}, and in a sandbox too${needs}. Cordon cannot read its output, so a test that skips there would not show.`;
}

/** Adds trust only for the new file. Whatever else the repository asks for stays as it was. */
async function offerTrust(root: string): Promise<boolean> {
  const repository = { root, cwd: process.cwd(), env: process.env };
  const all = await listTrustRequests(repository);
  const own = all.filter(({ file }) => file === "cordon.yaml");
  const things = formatList(
    own.map(({ what }) => what),
    Infinity,
  );
  if (!(await confirm(`Let agents use ${things}, in every run here?`))) return false;
  await trustProject(
    repository,
    all.filter((request) => request.trusted || own.includes(request)),
  );
  return true;
}
