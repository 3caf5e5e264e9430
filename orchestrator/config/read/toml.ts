import { checkNesting, Data, type Path } from "./data.js";
import { FileError } from "./problem.js";
import { fold } from "./spelling.js";

/** The parser keeps no places, so each key is looked for in the table headers and keys from the last one down. */
function lineOf(text: string, path: Path): number {
  const keysOf = (line: string) => /^\s*\[*([^=\]]*)[=\]]/.exec(line)?.[1]?.replace(/["']/g, "").split(".") ?? [];
  const lines = text.split("\n");
  let at = 0;
  for (const key of path) {
    const holds = (line: string, index: number) => index >= at && keysOf(line).map(fold).includes(fold(key));
    at = Math.max(at, lines.findIndex(holds));
  }
  return at + 1;
}

/** Throws `FileError`. */
export async function parseToml(text: string, file: string): Promise<Data> {
  const { parse, TomlError } = await import("smol-toml");
  try {
    const value = parse(text);
    checkNesting(value, { file, line: 1 });
    return new Data(file, value, (path) => lineOf(text, path));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const fault = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new FileError({ file, line: error.line }, `This is not valid TOML: ${fault}. Check the quotes and brackets.`);
  }
}
