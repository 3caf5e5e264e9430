// What a command leaves behind for CI: the files that its flags name, and on GitHub a summary and annotations.
import { accessSync, appendFileSync, constants, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import type { Report } from "../../../core/protocol/report.js";
import { codeOf, messageOf, UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import type { RunHandle } from "../../api/types.js";
import { attend, type Manner } from "../attend.js";
import { note, ON_GITHUB } from "../output.js";
import { filled } from "../values.js";

/** GitHub drops a step's summary of over 1 MiB. */
const SUMMARY_BYTES = 1_000_000;

export interface OutputFlags {
  junit?: string;
  markdown?: string;
}

export const outputFlags = (command: Command): Command =>
  command
    .option("--junit <file>", "also write the report as JUnit XML, with a test case for each task", filled)
    .option("--markdown <file>", "also write the report as the body of a pull request", filled);

/** Like `attend`, but it first checks that the files can be written, and at the end writes them. */
export async function attendForCi(open: () => Promise<RunHandle>, flags: Manner & OutputFlags): Promise<void> {
  checkOutputs(flags);
  const opening = open();
  const report = await attend(opening, flags);
  if (!report) return;
  if (ON_GITHUB) await tellGitHub(report);
  await writeOutputs(await opening, report, flags);
}

export function checkOutputs({ junit, markdown, detach }: Manner & OutputFlags): void {
  if (junit && markdown && resolve(junit) === resolve(markdown)) {
    throw new UsageError("--junit and --markdown name the same file. Give each its own.");
  }
  for (const [flag, file] of Object.entries({ "--junit": junit, "--markdown": markdown })) {
    if (!file) continue;
    if (detach) throw new UsageError(`${flag} needs the run's end. Drop --detach, or later use cordon watch ${flag}.`);
    const why = whyNotWrite(resolve(file));
    if (why) throw new UsageError(`${flag} cannot write ${oneLine(file)}: ${why}. Name another file.`);
  }
}

function whyNotWrite(path: string): string | undefined {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (statSync(nearest).isDirectory() === (nearest === path)) {
    return nearest === path ? "it is a folder" : `${oneLine(nearest)} is not a folder`;
  }
  try {
    accessSync(nearest, constants.W_OK);
    return undefined;
  } catch (error) {
    return `${oneLine(nearest)} is not writable (${codeOf(error)})`;
  }
}

export async function writeOutputs(run: RunHandle, report: Report, { junit, markdown }: OutputFlags): Promise<void> {
  const write = (file: string, text: string) => {
    try {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, text);
    } catch (error) {
      note(`cordon: ${oneLine(file)} could not be written: ${messageOf(error)}. Try again with cordon show ${run.id}.`);
      process.exitCode ||= 1;
    }
  };
  if (junit) write(junit, (await import("./junit.js")).junitOf(report, await run.view()));
  if (markdown) write(markdown, (await import("./markdown.js")).markdownOf(report));
}

async function tellGitHub(report: Report): Promise<void> {
  const [{ annotationsOf }, { markdownOf }] = await Promise.all([import("./annotations.js"), import("./markdown.js")]);
  // The runner reads commands from both streams, and standard output is the report's alone.
  for (const line of annotationsOf(report)) process.stderr.write(`${line}\n`);
  const summary = process.env.GITHUB_STEP_SUMMARY;
  try {
    if (summary) appendFileSync(summary, markdownOf(report, SUMMARY_BYTES));
  } catch (error) {
    note(`The step's summary could not be written: ${messageOf(error)}`);
  }
}
