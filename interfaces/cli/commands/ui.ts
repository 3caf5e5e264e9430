import { type Command, InvalidArgumentError } from "commander";
import { processContext } from "../../../orchestrator/run/context.js";
import { listRuns, openRun } from "../../api/index.js";
import { serveDashboard } from "../../dashboard/server.js";
import { type HostFlags, hostFlags, hostOptions, type JsonFlag, jsonFlag } from "../flags.js";
import { findTask } from "../input.js";
import { note, printJson, say } from "../output.js";
import { onStop } from "../terminal.js";

interface Flags extends JsonFlag, HostFlags {
  port?: number;
  all?: boolean;
}

export const uiCommand = (command: Command) =>
  jsonFlag(hostFlags(command))
    .argument("[run]", "a run or one of its tasks to open on (default: the list of runs)")
    .option("--port <n>", "the port on 127.0.0.1 (default: any that is free)", portNumber)
    .option("--all", "list the runs of every repository")
    .action(async (ref: string | undefined, flags: Flags) => {
      // Loaded now, so that a wrong id or folder is reported in the terminal.
      const task =
        ref === undefined ? void (await listRuns({ all: flags.all })) : await findTask(await openRun(ref), ref);
      const dashboard = await serveDashboard({
        context: processContext({}),
        port: flags.port,
        all: flags.all,
        hosting: hostOptions(flags),
      });
      const url = dashboard.url + (task ? `#${task.id}` : "");
      await new Promise<void>((stop) => {
        onStop(stop, stop);
        if (flags.json) printJson({ url });
        else say(url);
        note("Open that address in a browser. Whoever has it can start and steer runs. Ctrl-C stops the dashboard.");
      });
      dashboard.close();
    });

function portNumber(text: string): number {
  if (/^\d{1,5}$/.test(text.trim()) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a port from 1 to 65535.");
}
