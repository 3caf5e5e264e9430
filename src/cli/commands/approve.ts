import type { Command } from "commander";
import { type AnswerFlags, answerFlags, answerQuestion } from "../answer.js";

export default (command: Command) =>
  answerFlags(command)
    .option("--always", "also allow the same call for the rest of the run")
    .action((ref: string, flags: AnswerFlags & { always?: boolean }) =>
      answerQuestion(ref, flags.always ? "always" : "once", flags),
    );
