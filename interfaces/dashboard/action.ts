// What the page may ask for. A field that is not listed is refused, so the page cannot grant trust, hosts or variables.
import * as z from "zod";
import { Budget } from "../../core/protocol/grant.js";
import { TaskId } from "../../core/protocol/ids.js";
import { Answer } from "../../core/protocol/mail.js";

const action = <Kind extends string, Fields extends z.ZodRawShape>(kind: Kind, fields: Fields) =>
  z.strictObject({ kind: z.literal(kind), ...fields });

const [word, flag, budget] = [z.string().trim().min(1).optional(), z.boolean().optional(), Budget.strict().optional()];

export const NewRun = action("start", {
  prompt: z.string(),
  agent: word,
  model: word,
  verify: word,
  readOnly: flag,
  budget,
});
export type NewRun = z.infer<typeof NewRun>;

export const RunAction = z.discriminatedUnion("kind", [
  action("send", { task: TaskId, text: z.string() }),
  action("answer", { question: z.string(), answer: Answer, reason: word }),
  action("cancel", { task: TaskId }),
  action("resume", { budget }),
  action("fork", { task: TaskId, receipt: z.string().regex(/^r\d+$/), text: z.string() }),
  action("apply", { task: TaskId, markers: flag, paths: z.array(z.string()).optional() }),
  action("drop", { task: TaskId }),
  action("pull request", { draft: flag }),
]);
export type RunAction = z.infer<typeof RunAction>;

export type Action = NewRun | RunAction;
