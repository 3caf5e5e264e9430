import type { Command } from "commander";
import { startRun } from "../../api/index.js";
import { attendForCi, type OutputFlags, outputFlags } from "../ci/outputs.js";
import { type RunFlags, runFlags, runOptions } from "../flags.js";
import { jsonObjectFile, textArgument } from "../input.js";
import { filled } from "../values.js";

export default (command: Command) =>
  outputFlags(runFlags(command))
    .argument("<prompt>", "the job in your words, /skill and its arguments, or - to read standard input")
    .option("--output-schema <file>", "a JSON Schema for the data of the report", filled)
    .action(async (words: string, flags: RunFlags & OutputFlags & { outputSchema?: string }) => {
      const output = flags.outputSchema === undefined ? undefined : await jsonObjectFile(flags.outputSchema);
      const prompt = await textArgument(words, "prompt");
      await attendForCi(() => startRun({ ...runOptions(flags), prompt, output }), flags);
    });
