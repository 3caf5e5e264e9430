import { CommanderError } from "commander";
import * as z from "zod";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { exit, note } from "./output.js";
import { createProgram } from "./program.js";
import { canAsk } from "./terminal.js";
import { isTerminal } from "./views/style.js";

function fail(error: unknown): Promise<never> {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) return exit(error.exitCode === 0 ? 0 : 2);
  const isBug = error instanceof TypeError || error instanceof RangeError || error instanceof ReferenceError;
  const hint = isBug && !codeOf(error) ? " This is a bug in Cordon; CORDON_DEBUG=1 shows where." : "";
  note(`cordon: ${process.env.CORDON_DEBUG && error instanceof Error ? error.stack : messageOf(error) + hint}`);
  return exit(error instanceof UsageError ? 2 : 1);
}

async function main(): Promise<void> {
  const typed = process.argv.slice(2);
  const words = typed.length === 0 || typed[0] === "help" ? [...typed.slice(1, 2), "--help"] : typed;
  if (typed.length === 0 && canAsk() && isTerminal(process.stdout))
    await (await import("./conversation.js")).converse();
  else await createProgram(words[0]).parseAsync(words, { from: "user" });
  await exit(Number(process.exitCode ?? 0));
}

// Most schemas are used once or twice, which does not repay compiling them.
z.config({ jitless: true });
process.on("uncaughtException", fail);
main().catch(fail);
