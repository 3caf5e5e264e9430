import type { Command } from "commander";
import { type AnswerFlags, answerFlags, answerQuestion } from "../answer.js";

export default (command: Command) =>
  answerFlags(command).action((ref: string, flags: AnswerFlags) => answerQuestion(ref, "no", flags));
