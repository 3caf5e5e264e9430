// The commands that follow and steer a run: ls, watch, send, approve, deny, cancel and resume.

import type { Command } from "commander";
import { InvalidArgumentError } from "commander";
import { askedText } from "../../../core/protocol/ask.js";
import { askerOf } from "../../../core/protocol/ids.js";
import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";
import { RunStatus } from "../../../core/protocol/report.js";
import { WORKFLOW } from "../../../core/protocol/workflow.js";
import { UsageError } from "../../../core/util/errors.js";
import { dollars, formatList, oneLine } from "../../../core/util/text.js";
import { ago } from "../../../orchestrator/run/view/format.js";
import { summarizeCall } from "../../../orchestrator/run/view/summary.js";
import { fetchRun, listRuns, openRun, type RunListing, resumeRun } from "../../api/index.js";
import type { ListOptions } from "../../api/types.js";
import { checkOutputs, followWithOutputs, type OutputFlags, outputFlags, shipFlags } from "../ci/outputs.js";
import { editText } from "../editor.js";
import type { WideningFlags } from "../flags.js";
import {
  attachFlag,
  budgetFromFlags,
  detachFlag,
  type HostFlags,
  hostFlags,
  hostOptions,
  type JsonFlag,
  jsonFlag,
  type LimitFlags,
  limitFlags,
  list,
  nonEmpty,
  type RedisFlag,
  redisFlag,
  runArgument,
  sinceFlag,
  taskArgument,
  wideningFlags,
  wideningOf,
  withDescriptions,
} from "../flags.js";
import { followRun } from "../follow.js";
import { attachments, findTask, textArgument } from "../input.js";
import { note, print, printJson, say } from "../output.js";
import type { FollowedRun } from "../progress.js";
import { table } from "../views/layout.js";
import { mark, type Style, styleOf, tint } from "../views/style.js";
import { isHere, isOthers, printFleetRuns, watchOthers, withAnyRun } from "./fleet.js";

export const lsCommand = (command: Command) =>
  withDescriptions(sinceFlag(jsonFlag(redisFlag(command))), {
    "--redis": "with --fleet, its Redis (default: CORDON_REDIS_URL)",
  })
    .option("-a, --all", "list the runs of every repository")
    .option("--fleet", "list everyone's runs in a shared Redis")
    .option("--status <status>", "only runs with this status, such as failed (repeatable)", statuses)
    .option("--agent <name>", "only runs that this agent took", nonEmpty)
    .action(async ({ json, fleet, redis, ...filter }: JsonFlag & RedisFlag & ListOptions & { fleet?: boolean }) => {
      if (fleet) return printFleetRuns({ json, redis, ...filter });
      if (redis) throw new UsageError("--redis goes with --fleet. Without that, ls lists this machine's runs.");
      const [runs, { all, status, agent, since }] = [await listRuns(filter), filter];
      if (json) return printJson({ runs });
      if (runs.length === 0 && (status || agent || since)) return note("No run fits those filters.");
      if (runs.length === 0)
        return note(`There are no runs${all ? "" : " in this repository"} yet. Start one with cordon run.`);
      const style = styleOf();
      const headings = ["RUN", "STATUS", "STARTED", "TASKS", "COST", ...(all ? ["REPOSITORY"] : []), "PROMPT"];
      print(table(style, [headings.map(style.dim), ...runs.map((run) => listingRow(style, run, all))]));
    });

function statuses(text: string, earlier?: string[]): string[] {
  const given = list(text.toLowerCase(), earlier);
  if (given.every((one) => RunStatus.safeParse(one).success)) return given;
  throw new InvalidArgumentError(`Choose from ${formatList(RunStatus.options, 20)}.`);
}

/** A narrow window cuts the line's end, so the prompt gives way to the reason. */
const promptAndReason = (style: Style, { status, prompt, reason }: RunListing): string =>
  status === "completed" || status === "running"
    ? oneLine(prompt, 100)
    : `${oneLine(prompt, 24)}  ${style.dim(oneLine(reason, 120))}`;

const listingRow = (style: Style, run: RunListing, all?: boolean): string[] => [
  run.id,
  run.questions > 0 ? style.yellow("? needs approval") : `${mark(style, run.status)} ${tint(style, run.status)}`,
  ago(Date.now() - run.createdAt),
  String(run.tasks),
  dollars(run.usage.usd),
  ...(all ? [oneLine(run.repository)] : []),
  promptAndReason(style, run),
];

export const watchCommand = (command: Command) =>
  shipFlags(outputFlags(jsonFlag(redisFlag(command))))
    .addArgument(runArgument())
    .option("--fetch", "land a fleet's run whose host has gone in this repository, whoever started it")
    .action(async (ref: string, flags: JsonFlag & RedisFlag & OutputFlags & { fetch?: boolean }) => {
      if (!flags.fetch && isOthers(ref, flags)) return watchOthers(ref, flags);
      const open = flags.fetch && !isHere(ref) ? fetchRun : openRun;
      await followWithOutputs(() => open(ref, hostOptions(flags)), { ...flags, watchOnly: true });
    });

type SendFlags = JsonFlag & HostFlags & WideningFlags & OutputFlags & { attach?: string[]; fromPr?: boolean };

const ANSWER_FEEDBACK =
  "Deal with the pull request's review comments and failing checks, which are attached. Skip any that you have dealt with.";

const SENT_TO_SCRIPT =
  "Queued. It is the reply to the script's open or next question. With none, one more agent gets it after the script.";

export const sendCommand = (command: Command) =>
  shipFlags(jsonFlag(detachFlag(hostFlags(wideningFlags(attachFlag(command))))))
    .argument("<run>", "a run or one of its tasks, such as last or last.2")
    .argument("[text]", "the message, /compact, or - to read standard input")
    .option("--from-pr", "attach its pull request's review comments and failing checks; the text may then be left out")
    .action(async (ref: string, words: string | undefined, flags: SendFlags) => {
      if (words === undefined && !flags.fromPr) command.error("missing required argument 'text'");
      checkOutputs(flags);
      const attach = await attachments(flags.attach, words);
      const text = await textArgument(words ?? ANSWER_FEEDBACK, "message");
      const run = await openRun(ref, hostOptions(flags));
      const { id, agent } = await findTask(run, ref);
      const feedback = flags.fromPr ? await run.feedback() : [];
      if (words === undefined && feedback.length === 0)
        return note("The pull request has no review comment and no failing check.");
      const { over } = await run.view();
      await run.send(text, id, { ...wideningOf(flags), attach: [...feedback, ...attach] });
      if (over || run.hosting || flags.pr || flags.notify)
        await followWithOutputs(async () => run, { ...flags, continued: true });
      else if (flags.json) printJson({ run: run.id, task: id });
      else if (agent === WORKFLOW) say(SENT_TO_SCRIPT);
      else say(`Sent. ${id} reads it at its next step.`);
    });

export const dropCommand = (command: Command) =>
  jsonFlag(hostFlags(command))
    .argument("<task>", "a child or a batch's task whose change was merged, such as last.2")
    .action(async (ref: string, flags: JsonFlag & HostFlags) => {
      const run = await openRun(ref, hostOptions(flags));
      await run.drop(ref);
      await followRun(Promise.resolve(run), { ...flags, continued: true });
    });

export const approveCommand = (command: Command) =>
  answerFlags(command)
    .option("--always", "also allow every other call that only the same rules ask about, in the whole run")
    .option("--edit", "change a plan in your editor, and approve it as you leave it")
    .action((ref: string, flags: AnswerFlags & { always?: boolean }) =>
      answerQuestion(ref, flags.always ? "always" : "once", flags),
    );

export const denyCommand = (command: Command) =>
  answerFlags(command)
    .argument("[reason]", "why not, or what to do instead, for the agent")
    .action((ref: string, reason: string | undefined, flags: AnswerFlags) => answerQuestion(ref, "no", flags, reason));

type AnswerFlags = JsonFlag & RedisFlag & { edit?: boolean };

const answerFlags = (command: Command): Command =>
  jsonFlag(redisFlag(command)).argument("<id>", "a question's id, or a run or task that has just one open");

const answerQuestion = (ref: string, answer: Answer, flags: AnswerFlags, reason?: string): Promise<void> =>
  withAnyRun(ref, hostOptions({ ...flags, detach: true }), async (run) => {
    const { id, tool, input } = await findQuestion(run, ref);
    const text = askedText({ tool, input });
    if (flags.edit && text === undefined)
      throw new UsageError(`${id} is a call, which cannot be edited. Deny it with a reason.`);
    await run.answer(id, answer, flags.edit ? await editText(text ?? "") : reason?.trim());
    const done = { once: "Allowed once", always: "Allowed for the rest of the run", no: "Denied" }[answer];
    if (flags.json) printJson({ run: run.id, id, answer });
    else if (text !== undefined) say(answer !== "no" ? "Approved." : reason ? "Your answer is sent." : "Refused.");
    else say(`${done}: ${summarizeCall(tool, input)}`);
  });

async function findQuestion(run: FollowedRun, ref: string): Promise<Question> {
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
      const options = hostOptions({ ...flags, detach: ref.includes(".") });
      await withAnyRun(ref, options, (run) => cancelTask(run, ref, flags));
    });

async function cancelTask(run: FollowedRun, ref: string, flags: JsonFlag): Promise<void> {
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
}

export const resumeCommand = (command: Command) =>
  shipFlags(outputFlags(jsonFlag(detachFlag(hostFlags(wideningFlags(limitFlags(command)))))))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & HostFlags & LimitFlags & WideningFlags & OutputFlags) => {
      const options = { ...hostOptions(flags), ...wideningOf(flags), budget: budgetFromFlags(flags) };
      await followWithOutputs(() => resumeRun(ref, options), { ...flags, continued: true });
    });
