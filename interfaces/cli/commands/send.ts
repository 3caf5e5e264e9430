import type { Command } from "commander";
import { openRun } from "../../api/index.js";
import { attend } from "../attend.js";
import { detachFlag, type HostFlags, hostFlags, hostOptions, type JsonFlag, jsonFlag } from "../flags.js";
import { textArgument } from "../input.js";
import { printJson, say } from "../output.js";
import { taskOf } from "../refs.js";

export default (command: Command) =>
  jsonFlag(detachFlag(hostFlags(command)))
    .argument("<run>", "a run or one of its tasks, such as last or last.2")
    .argument("<text>", "the message, /compact, or - to read standard input")
    .action(async (ref: string, words: string, flags: JsonFlag & HostFlags) => {
      const text = await textArgument(words, "message");
      const run = await openRun(ref, hostOptions(flags));
      const { id } = await taskOf(run, ref);
      const { over } = await run.view();
      await run.send(text, id);
      if (over || run.hosting) await attend(Promise.resolve(run), { ...flags, continued: true });
      else if (flags.json) printJson({ run: run.id, task: id });
      else say(`Sent. ${id} reads it at its next step.`);
    });
