// What `approve` and `deny` share.
import type { Command } from "commander";
import { askerOf } from "../../core/protocol/ids.js";
import type { Answer } from "../../core/protocol/mail.js";
import type { Question } from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { formatList } from "../../core/util/text.js";
import { openRun, type RunHandle } from "../api/index.js";
import { hostOptions, type JsonFlag, jsonFlag, type RedisFlag, redisFlag } from "./flags.js";
import { printJson, say } from "./output.js";
import { taskOf } from "./refs.js";
import { callInBrief } from "./views/style.js";

export type AnswerFlags = JsonFlag & RedisFlag;

export const answerFlags = (command: Command): Command =>
  jsonFlag(redisFlag(command)).argument("<id>", "a question's id, or a run or task that has just one open");

export async function answerQuestion(ref: string, answer: Answer, flags: AnswerFlags): Promise<void> {
  const run = await openRun(ref, hostOptions({ ...flags, detach: true }));
  const { id, tool, input } = await questionOf(run, ref);
  await run.answer(id, answer);
  const done = { once: "Allowed once", always: "Allowed for the rest of the run", no: "Denied" }[answer];
  if (flags.json) printJson({ run: run.id, id, answer });
  else say(`${done}: ${callInBrief(tool, input)}`);
}

async function questionOf(run: RunHandle, ref: string): Promise<Question> {
  const asker = await taskOf(run, askerOf(ref));
  const open = [...(await run.view()).questions.values()];
  const named = ref.includes("@")
    ? open.filter(({ id }) => id === asker.id + ref.slice(ref.indexOf("@")))
    : open.filter(({ task }) => !asker.parent || task === asker.id);
  if (named.length === 1 && named[0]) return named[0];
  if (open.length === 0)
    throw new UsageError(`No question of run ${run.id} waits for an answer. See cordon show ${run.id}.`);
  throw new UsageError(`${ref} does not name one open question. Name one of: ${formatList(open.map(({ id }) => id))}.`);
}
