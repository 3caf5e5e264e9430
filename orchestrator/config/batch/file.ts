// A batch file: its schema, whose descriptions editors show, and how it is read.

import * as z from "zod";
import { EngineChoice } from "../../../core/protocol/engines.js";
import { UsageError } from "../../../core/util/errors.js";
import { isRecord } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";
import { FileError, type Located } from "../read/located.js";
import { parseJson, parseYaml } from "../read/parse.js";
import { readText } from "../read/text.js";
import { asList, asText, FilledText, strictMap, Text, TextList, validate } from "../read/validate.js";
import { BudgetSettings, SandboxSettings } from "../settings.js";

export const MAX_BATCH_BYTES = 16 * 1024 * 1024;

const text = (description: string) => FilledText.optional().describe(description);

const Value = z.union([z.string(), z.number(), z.boolean()]);

const EachSource = z.strictObject({
  glob: z
    .union([z.string(), z.array(z.string())], "must be a glob or a list of globs")
    .optional()
    .describe("Files and folders, from the repository's root. A glob that ends in / matches only folders."),
  csv: text("A CSV file, relative to this one. Its first row names the placeholders."),
  command: text(
    "A command, which runs in a sandbox. Each line that it prints is an item, or each entry of a JSON list.",
  ),
});

export const ItemList = z.array(z.union([Value, z.record(z.string(), Value)]));

const Each = z.union(
  [ItemList, EachSource],
  "must be a list of texts or of maps, { glob: PATTERN }, { csv: FILE } or { command: COMMAND }",
);

const Defaults = strictMap({
  agent: text("The agent that takes the task. Default: implementer."),
  model: text("opus, sonnet, haiku, a model's id, or a name in the `models` of cordon.yaml."),
  engine: EngineChoice.optional().describe("The program that takes the task's steps. Default: its agent's."),
  sandbox: strictMap({
    ...SandboxSettings.out.shape,
    network: SandboxSettings.out.shape.network.describe("Those of the run's hosts that it may reach."),
    env: SandboxSettings.out.shape.env.describe("Those of the run's variables that it gets."),
  })
    .optional()
    .describe("Narrows what the task may touch."),
  budget: BudgetSettings.optional().describe("Limits for one task and all that it starts."),
  verify: text("A command that must pass on the task's own files before its change joins the merge queue."),
});

const Entry = strictMap({
  id: asText(z.string().regex(/^\w[\w-]{0,39}$/, "may hold only letters, digits, _ and -, and at most 40 of them"))
    .optional()
    .describe("Its name in `needs` and in reports. Default: task-1, task-2, ..."),
  prompt: FilledText.describe("What is to be done."),
  description: text("The subject of its commit. Default: the prompt if it is one short line, else the id and item."),
  each: Each.optional().describe("Makes one task for each item, which {{item}} or a column's {{name}} stands for."),
  needs: TextList.optional().describe("The ids whose tasks must all land before this one starts."),
  ...Defaults.out.shape,
});
export type Entry = z.output<typeof Entry>;

export const BatchFile = strictMap({
  $schema: Text.optional(),
  verify: text("A command that every change must keep passing on the merged tree. Default: that of cordon.yaml."),
  goal: text("A command that only the final tree must pass, such as one that finds what is left to migrate."),
  budget: BudgetSettings.optional().describe("Limits for the whole batch."),
  defaults: Defaults.optional().describe("What each task has unless it says otherwise."),
  tasks: asList(z.array(Entry).min(1)),
}).describe("Many tasks, whose changes a merge queue lands on one branch.");
export type BatchFile = z.output<typeof BatchFile>;

/** A value that starts with a placeholder, or a list in brackets that holds one, with no quotes before it. */
const UNQUOTED = /^[^"'#]*?(?:[:-] +\{\{|: +[[{][^"']*\{\{)/;

/** `file` is its name in messages. Throws a `UsageError`. */
export function readBatch(path: string, file: string): Located<BatchFile> {
  const text = readText(path, { file, maxBytes: MAX_BATCH_BYTES });
  if (text === undefined) throw new UsageError(`There is no batch file ${oneLine(file)}. Check the path.`);
  if (/\.jsonc?$/i.test(path)) return validateBatch(parseJson(text, file));
  try {
    return validateBatch(parseYaml(text, file, 1, { verbatim: "each" }));
  } catch (error) {
    if (!(error instanceof FileError) || /Unknown key|is missing/.test(error.message)) throw error;
    if (!UNQUOTED.test(text.split("\n")[error.problem.line - 1]?.slice(0, 1000) ?? "")) throw error;
    throw new FileError(error.problem, "YAML reads {{ here as the start of a map. Put the whole value in quotes.");
  }
}

function validateBatch(data: Located): Located<BatchFile> {
  if (!isRecord(data.value)) throw data.error('A batch file is a map that holds "tasks:" and, below it, a list.');
  return validate(data, BatchFile);
}
