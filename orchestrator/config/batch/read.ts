import { UsageError } from "../../../core/util/errors.js";
import { isRecord } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";
import { conform } from "../read/conform.js";
import type { Data } from "../read/data.js";
import { parseJson } from "../read/json.js";
import { FileError } from "../read/problem.js";
import { readText } from "../read/text.js";
import { parseYaml } from "../read/yaml.js";
import { MAX_BATCH_BYTES } from "./each.js";
import { BatchFile } from "./schema.js";

/** A value that starts with a placeholder, or a list in brackets that holds one, with no quotes before it. */
const UNQUOTED = /^[^"'#]*?(?:[:-] +\{\{|: +[[{][^"']*\{\{)/;

/** `file` is its name in messages. Throws a `UsageError`. */
export async function readBatch(path: string, file: string): Promise<Data<BatchFile>> {
  const text = readText(path, { file, maxBytes: MAX_BATCH_BYTES });
  if (text === undefined) throw new UsageError(`There is no batch file ${oneLine(file)}. Check the path.`);
  if (/\.jsonc?$/i.test(path)) return checked(await parseJson(text, file));
  try {
    return checked(await parseYaml(text, file, 1, { verbatim: "each" }));
  } catch (error) {
    if (!(error instanceof FileError) || /Unknown key|is missing/.test(error.message)) throw error;
    if (!UNQUOTED.test(text.split("\n")[error.problem.line - 1]?.slice(0, 1000) ?? "")) throw error;
    throw new FileError(error.problem, "YAML reads {{ here as the start of a map. Put the whole value in quotes.");
  }
}

function checked(data: Data): Data<BatchFile> {
  if (!isRecord(data.value)) throw data.error('A batch file is a map that holds "tasks:" and, below it, a list.');
  return conform(data, BatchFile);
}
