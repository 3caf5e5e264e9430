import type { Command } from "commander";
import { openRun } from "../../api/index.js";
import { attendForCi, type OutputFlags, outputFlags } from "../ci/outputs.js";
import { hostOptions, type JsonFlag, jsonFlag, type RedisFlag, redisFlag, runArgument } from "../flags.js";

export default (command: Command) =>
  outputFlags(jsonFlag(redisFlag(command)))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & RedisFlag & OutputFlags) => {
      await attendForCi(() => openRun(ref, hostOptions(flags)), { ...flags, onlooker: true });
    });
