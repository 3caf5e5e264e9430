// What the page may ask to have done to a run.
import * as z from "zod";
import { TaskId } from "../../core/protocol/ids.js";

export const RunAction = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("send"), task: TaskId, text: z.string() }),
  z.object({ kind: z.literal("answer"), question: z.string(), answer: z.enum(["once", "always", "no"]) }),
  z.object({ kind: z.literal("cancel"), task: TaskId }),
  z.object({ kind: z.literal("resume") }),
]);
export type RunAction = z.infer<typeof RunAction>;
