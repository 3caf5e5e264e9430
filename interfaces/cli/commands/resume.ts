import type { Command } from "commander";
import { resumeRun } from "../../api/index.js";
import { attendForCi, type OutputFlags, outputFlags } from "../ci/outputs.js";
import {
  budgetOf,
  detachFlag,
  type HostFlags,
  hostFlags,
  hostOptions,
  type JsonFlag,
  jsonFlag,
  type LimitFlags,
  limitFlags,
  runArgument,
} from "../flags.js";

export default (command: Command) =>
  outputFlags(jsonFlag(detachFlag(hostFlags(limitFlags(command)))))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & HostFlags & LimitFlags & OutputFlags) => {
      await attendForCi(() => resumeRun(ref, { ...hostOptions(flags), budget: budgetOf(flags) }), {
        ...flags,
        continued: true,
      });
    });
