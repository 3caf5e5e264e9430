import type { Command } from "commander";
import { type AnswerFlags, answerFlags, answerQuestion } from "../answer.js";

export default (command: Command) =>
  answerFlags(command)
    .option("--always", "also allow every other call that the same rule asks about, in the whole run")
    .action((ref: string, flags: AnswerFlags & { always?: boolean }) =>
      answerQuestion(ref, flags.always ? "always" : "once", flags),
    );
