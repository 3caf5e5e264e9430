// The commands that follow and steer a run: ls, watch, send, approve, deny, cancel and resume.

import type { Command } from "commander";
import { askerOf } from "../../../core/protocol/ids.js";
import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";
import { UsageError } from "../../../core/util/errors.js";
import { dollars, formatList, oneLine } from "../../../core/util/text.js";
import { listRuns, openRun, type RunHandle, type RunListing, resumeRun } from "../../api/index.js";
import { followWithOutputs, type OutputFlags, outputFlags } from "../ci/outputs.js";
import type { WideningFlags } from "../flags.js";
import {
  budgetFromFlags,
  detachFlag,
  type HostFlags,
  hostFlags,
  hostOptions,
  type JsonFlag,
  jsonFlag,
  type LimitFlags,
  limitFlags,
  type RedisFlag,
  redisFlag,
  runArgument,
  taskArgument,
  wideningFlags,
  wideningOf,
} from "../flags.js";
import { followRun } from "../follow.js";
import { findTask, textArgument } from "../input.js";
import { note, print, printJson, say } from "../output.js";
import { table } from "../views/layout.js";
import { mark, type Style, styleOf, summarizeCall, tint } from "../views/style.js";

export const lsCommand = (command: Command) =>
  jsonFlag(command)
    .option("-a, --all", "list the runs of every repository")
    .action(async ({ json, all }: JsonFlag & { all?: boolean }) => {
      const runs = await listRuns({ all });
      if (json) return printJson({ runs });
      if (runs.length === 0)
        return note(`There are no runs${all ? "" : " in this repository"} yet. Start one with cordon run.`);
      const style = styleOf();
      const headings = ["RUN", "STATUS", "STARTED", "TASKS", "COST", ...(all ? ["REPOSITORY"] : []), "PROMPT"];
      print(table(style, [headings.map(style.dim), ...runs.map((run) => listingRow(style, run, all))]));
    });

const listingRow = (style: Style, run: RunListing, all?: boolean): string[] => [
  run.id,
  run.questions > 0 ? style.yellow("? needs approval") : `${mark(style, run.status)} ${tint(style, run.status)}`,
  ago(Date.now() - run.createdAt),
  String(run.tasks),
  dollars(run.usage.usd),
  ...(all ? [oneLine(run.repository)] : []),
  oneLine(run.prompt, 100),
];

function ago(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

export const watchCommand = (command: Command) =>
  outputFlags(jsonFlag(redisFlag(command)))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & RedisFlag & OutputFlags) => {
      await followWithOutputs(() => openRun(ref, hostOptions(flags)), { ...flags, watchOnly: true });
    });

export const sendCommand = (command: Command) =>
  jsonFlag(detachFlag(hostFlags(wideningFlags(command))))
    .argument("<run>", "a run or one of its tasks, such as last or last.2")
    .argument("<text>", "the message, /compact, or - to read standard input")
    .action(async (ref: string, words: string, flags: JsonFlag & HostFlags & WideningFlags) => {
      const text = await textArgument(words, "message");
      const run = await openRun(ref, hostOptions(flags));
      const { id } = await findTask(run, ref);
      const { over } = await run.view();
      await run.send(text, id, wideningOf(flags));
      if (over || run.hosting) await followRun(Promise.resolve(run), { ...flags, continued: true });
      else if (flags.json) printJson({ run: run.id, task: id });
      else say(`Sent. ${id} reads it at its next step.`);
    });

export const approveCommand = (command: Command) =>
  answerFlags(command)
    .option("--always", "also allow every other call that only the same rules ask about, in the whole run")
    .action((ref: string, flags: AnswerFlags & { always?: boolean }) =>
      answerQuestion(ref, flags.always ? "always" : "once", flags),
    );

export const denyCommand = (command: Command) =>
  answerFlags(command).action((ref: string, flags: AnswerFlags) => answerQuestion(ref, "no", flags));

type AnswerFlags = JsonFlag & RedisFlag;

const answerFlags = (command: Command): Command =>
  jsonFlag(redisFlag(command)).argument("<id>", "a question's id, or a run or task that has just one open");

async function answerQuestion(ref: string, answer: Answer, flags: AnswerFlags): Promise<void> {
  const run = await openRun(ref, hostOptions({ ...flags, detach: true }));
  const { id, tool, input } = await findQuestion(run, ref);
  await run.answer(id, answer);
  const done = { once: "Allowed once", always: "Allowed for the rest of the run", no: "Denied" }[answer];
  if (flags.json) printJson({ run: run.id, id, answer });
  else say(`${done}: ${summarizeCall(tool, input)}`);
}

async function findQuestion(run: RunHandle, ref: string): Promise<Question> {
  const asker = await findTask(run, askerOf(ref));
  const open = [...(await run.view()).questions.values()];
  const named = ref.includes("@")
    ? open.filter(({ id }) => id === asker.id + ref.slice(ref.indexOf("@")))
    : open.filter(({ task }) => !asker.parent || task === asker.id);
  if (named.length === 1 && named[0]) return named[0];
  if (open.length === 0)
    throw new UsageError(`No question of run ${run.id} waits for an answer. See cordon show ${run.id}.`);
  throw new UsageError(`${ref} does not name one open question. Name one of: ${formatList(open.map(({ id }) => id))}.`);
}

const CANCEL_WAIT_MS = 15_000;

export const cancelCommand = (command: Command) =>
  jsonFlag(redisFlag(command))
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag & RedisFlag) => {
      // If the rest of an interrupted run has to go on, it does so in the background.
      const run = await openRun(ref, hostOptions({ ...flags, detach: ref.includes(".") }));
      const { id, outcome, parent } = await findTask(run, ref);
      await run.cancel(id);
      const signal = AbortSignal.timeout(CANCEL_WAIT_MS);
      for await (const { view } of run.watch({ signal })) if (parent && view.tasks.get(id)?.outcome) break;
      const report = parent || signal.aborted ? await run.report() : await run.wait();
      const status = report.tasks.find((task) => task.id === id)?.status;

      if (flags.json) printJson({ run: run.id, task: id, status, branch: report.branch });
      else if (status === "running") say(`${id} is being cancelled, and stops as soon as a worker gets the request.`);
      else if (outcome || status !== "cancelled") say(`${id} had already ended: ${status}.`);
      else say(`Cancelled ${id}.${report.branch && !parent ? ` Its work so far is on ${report.branch}.` : ""}`);
    });

export const resumeCommand = (command: Command) =>
  outputFlags(jsonFlag(detachFlag(hostFlags(wideningFlags(limitFlags(command))))))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & HostFlags & LimitFlags & WideningFlags & OutputFlags) => {
      const options = { ...hostOptions(flags), ...wideningOf(flags), budget: budgetFromFlags(flags) };
      await followWithOutputs(() => resumeRun(ref, options), { ...flags, continued: true });
    });
