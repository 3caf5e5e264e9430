import type { Command } from "commander";
import { openRun } from "../../api/index.js";
import { hostOptions, type JsonFlag, jsonFlag, type RedisFlag, redisFlag, taskArgument } from "../flags.js";
import { printJson, say } from "../output.js";
import { taskOf } from "../refs.js";

const PATIENCE_MS = 15_000;

export default (command: Command) =>
  jsonFlag(redisFlag(command))
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag & RedisFlag) => {
      // If the rest of an interrupted run has to go on, it does so in the background.
      const run = await openRun(ref, hostOptions({ ...flags, detach: ref.includes(".") }));
      const { id, outcome, parent } = await taskOf(run, ref);
      await run.cancel(id);
      const signal = AbortSignal.timeout(PATIENCE_MS);
      for await (const { view } of run.watch({ signal })) if (parent && view.tasks.get(id)?.outcome) break;
      const report = parent || signal.aborted ? await run.report() : await run.wait();
      const status = report.tasks.find((task) => task.id === id)?.status;

      if (flags.json) printJson({ run: run.id, task: id, status, branch: report.branch });
      else if (status === "running") say(`${id} is told to stop, and will as soon as a worker hears of it.`);
      else if (outcome || status !== "cancelled") say(`${id} had already ended: ${status}.`);
      else say(`Cancelled ${id}.${report.branch && !parent ? ` Its work so far is on ${report.branch}.` : ""}`);
    });
