// One event, from start to end: extensions, then hooks, then what their answers come to.
import type { Hook } from "../../core/protocol/config.js";
import { SANDBOX_RESTARTED } from "../task/recovery.js";
import { note } from "../task/task.js";
import type { Heard } from "./fire.js";
import type { Occasion } from "./payload.js";
import { runHooks } from "./run.js";
import { refuses, weigh } from "./weigh.js";

export async function hear(occasion: Occasion, hooks: Hook[]): Promise<Heard> {
  const { answers: first, fields } =
    occasion.task.config.extensions.length > 0
      ? await (await import("../extensions/events.js")).tellExtensions(occasion)
      : { answers: [], fields: occasion.fields };
  const { answers, restarted } = await runHooks({ ...occasion, fields }, first.some(refuses) ? [] : hooks);
  const heard = weigh(occasion, [...first, ...answers]);
  if (restarted) heard.facts.push(note("recovery", SANDBOX_RESTARTED));
  return heard;
}
