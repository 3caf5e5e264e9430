// What a command leaves behind for CI: the files that its flags name, and on GitHub a summary and annotations.

import { accessSync, appendFileSync, constants, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import type { Report } from "../../../core/protocol/report.js";
import { codeOf, messageOf, UsageError } from "../../../core/util/errors.js";
import { clip, oneLine, plain } from "../../../core/util/text.js";
import { isWebUrl } from "../../../core/util/url.js";
import type { RunHandle } from "../../api/types.js";
import { nonEmpty } from "../flags.js";
import { type FollowOptions, followRun } from "../follow.js";
import { note, ON_GITHUB } from "../output.js";
import { renderJunit } from "./junit.js";
import { renderMarkdown } from "./markdown.js";
import type { Notice } from "./notify.js";
import { batchFailure, isDone, taskResults } from "./results.js";

/** GitHub drops a step's summary of over 1 MiB. */
const SUMMARY_BYTES = 1_000_000;

export interface OutputFlags {
  junit?: string;
  markdown?: string;
  pr?: boolean;
  notify?: string;
}

export const shipFlags = (command: Command): Command =>
  command
    .option("--pr", "if it completes with a change, open or update its pull request")
    .option("--notify <url>", "post the status, branch and cost there as JSON when it ends", nonEmpty);

export const outputFlags = (command: Command): Command =>
  command
    .option("--junit <file>", "also write the report as JUnit XML, with a test case for each task", nonEmpty)
    .option("--markdown <file>", "also write the report as the body of a pull request", nonEmpty);

/** Like `followRun`, but it first checks that the output files can be written, and writes them at the end. */
export async function followWithOutputs(
  open: () => Promise<RunHandle>,
  flags: FollowOptions & OutputFlags,
): Promise<void> {
  checkOutputs(flags);
  const opening = open();
  const report = await followRun(opening, flags).catch(async (error: unknown) => {
    await notify(flags.notify, { status: "error", reason: messageOf(error) });
    throw error;
  });
  if (!report) return;
  if (ON_GITHUB) reportToGitHub(report);
  const run = await opening;
  await writeOutputs(run, report, flags);
  const shipped = flags.pr ? await shipIfCompleted(run, report) : {};
  const { status, reason, branch, usage } = report;
  await notify(flags.notify, { run: run.id, status, reason, branch, usd: usage.usd, ...shipped });
}

/** The HTTP client is loaded only here, since it would slow the start of every command. */
async function notify(address: string | undefined, notice: Notice): Promise<void> {
  if (address) await (await import("./notify.js")).postNotice(address, notice);
}

async function shipIfCompleted(run: RunHandle, { status, files }: Report): Promise<{ url?: string; error?: string }> {
  if (status !== "completed" || files.length === 0) {
    note(`No pull request was opened, since the run ${status === "completed" ? "changed nothing" : `is ${status}`}.`);
    return {};
  }
  try {
    const { url } = await run.pullRequest();
    note(`Pull request: ${url}`);
    return { url };
  } catch (error) {
    note(`cordon: ${messageOf(error)}`);
    process.exitCode ||= 1;
    return { error: messageOf(error) };
  }
}

export function checkOutputs({ junit, markdown, pr, notify, detach }: FollowOptions & OutputFlags): void {
  if (notify && !isWebUrl(notify)) throw new UsageError("--notify takes a URL that starts with http:// or https://.");
  const [late] =
    Object.entries({ "--junit": junit, "--markdown": markdown, "--pr": pr, "--notify": notify }).find(
      ([, given]) => given,
    ) ?? [];
  if (late && detach)
    throw new UsageError(`${late} needs the run's end. Drop --detach, or later use cordon watch ${late}.`);
  if (junit && markdown && resolve(junit) === resolve(markdown)) {
    throw new UsageError("--junit and --markdown name the same file. Give each its own.");
  }
  for (const [flag, file] of Object.entries({ "--junit": junit, "--markdown": markdown })) {
    if (!file) continue;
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
  if (junit) write(junit, renderJunit(report, await run.view()));
  if (markdown) write(markdown, renderMarkdown(report));
}

function reportToGitHub(report: Report): void {
  // The runner reads commands from both streams, and standard output is the report's alone.
  for (const line of renderAnnotations(report)) process.stderr.write(`${line}\n`);
  const summary = process.env.GITHUB_STEP_SUMMARY;
  try {
    if (summary) appendFileSync(summary, renderMarkdown(report, SUMMARY_BYTES));
  } catch (error) {
    note(`The step's summary could not be written: ${messageOf(error)}`);
  }
}

/** GitHub shows no more of each kind for one step. */
const MAX_ANNOTATIONS = 10;

interface Annotation {
  text: string;
  title: string;
  file?: string;
  line?: number;
  endLine?: number;
}

const encoded = (text: string, special: RegExp) => text.replace(special, (char) => encodeURIComponent(char));

function workflowCommands(kind: "error" | "warning" | "notice", all: Annotation[]): string[] {
  const more = {
    title: "Cordon",
    text: `And ${all.length - MAX_ANNOTATIONS + 1} more, which the job's summary lists.`,
  };
  return (all.length > MAX_ANNOTATIONS ? [...all.slice(0, MAX_ANNOTATIONS - 1), more] : all).map(
    ({ text, ...place }) => {
      const properties = Object.entries(place).flatMap(([name, value]) =>
        value === undefined ? [] : `${name}=${encoded(oneLine(String(value), 4096), /[%:,]/g)}`,
      );
      return `::${kind} ${properties.join(",")}::${encoded(clip(plain(text), 2000), /[%\n]/g)}`;
    },
  );
}

export function renderAnnotations(report: Report): string[] {
  const results = taskResults(report);
  const failures = [...batchFailure(report, results), ...results.filter((one) => !isDone(one))]
    .sort((a, b) => Number(a.status === "skipped") - Number(b.status === "skipped"))
    .map(({ name, status, reason }) => ({ title: `${name}: ${status}`, text: reason }));
  // Line numbers match the commit only if the task changed no files.
  const findings = results
    .filter(({ files }) => files.length === 0)
    .flatMap(({ name, claims }) =>
      claims.flatMap(({ text, verdict, evidence }) => {
        const { file, lines: [line, endLine] = [] } = evidence.find((one) => one.file && one.lines?.length) ?? {};
        return file && verdict === "supported" ? { title: name, text, file, line, endLine } : [];
      }),
    );
  const warnings = report.warnings.map((text) => ({ title: "Cordon", text }));
  return [
    ...workflowCommands("error", failures),
    ...workflowCommands("warning", warnings),
    ...workflowCommands("notice", findings),
  ];
}
