import type { Command } from "commander";
import { openRun } from "../../library/index.js";
import { attend } from "../attend.js";
import { hostOptions, type JsonFlag, jsonFlag, type RedisFlag, redisFlag, runArgument } from "../flags.js";

export default (command: Command) =>
  jsonFlag(redisFlag(command))
    .addArgument(runArgument())
    .action(async (ref: string, flags: JsonFlag & RedisFlag) => {
      await attend(openRun(ref, hostOptions(flags)), { ...flags, onlooker: true });
    });
