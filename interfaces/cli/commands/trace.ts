import type { Command } from "commander";
import type { Event } from "../../../core/protocol/events.js";
import { isWithin } from "../../../core/protocol/ids.js";
import { openRun } from "../../api/index.js";
import { type JsonFlag, jsonFlag, taskArgument } from "../flags.js";
import { print, toJson } from "../output.js";
import { taskOf } from "../refs.js";
import { styleOf } from "../views/style.js";
import { traceView } from "../views/trace.js";

export default (command: Command) =>
  jsonFlag(command, "print every event, one a line")
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag) => {
      const run = await openRun(ref);
      const { id } = await taskOf(run, ref);
      const events: Event[] = [];
      for await (const event of run.events({ follow: false })) {
        if (!isWithin(event.task, id)) continue;
        if (flags.json) print([toJson(event)]);
        else events.push(event);
      }
      print(traceView(styleOf(), events));
    });
