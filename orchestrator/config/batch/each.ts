// The items that an entry's `each` stands for.

import { dirname, isAbsolute, join, resolve } from "node:path";
import { CsvError, parse } from "csv-parse/sync";
import { matchesWhole } from "../../../core/policy/glob.js";
import { foldersAbove } from "../../../core/protocol/names.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { relativeWithin } from "../files.js";
import { repositoryGlob } from "../permissions/paths.js";
import { FileError, type Located, quoted } from "../read/located.js";
import { normalizeKey } from "../read/spelling.js";
import { readText } from "../read/text.js";
import { realOrSame } from "../state.js";
import { type Entry, ItemList, MAX_BATCH_BYTES } from "./file.js";
import type { Values } from "./template.js";

interface Items {
  /** The placeholders. The first one's value names the task. */
  names: string[];
  values: Values[];
}

export interface BatchContext {
  /** The top of the repository, and the batch file's own path. */
  root: string;
  path: string;
  /** The files that the run starts with. */
  files(): Promise<string[]>;
  /** Runs a command in a sandbox that holds them. */
  runCommand(command: string): Promise<{ exit: number; stdout: string; stderr: string }>;
}

const itemsNamed = (items: string[]): Items => ({
  names: ["item"],
  values: items.map((item) => new Map([["item", item]])),
});

export async function expandEach(each: Located<Entry["each"]>, context: BatchContext): Promise<Items> {
  if (each.value === undefined) return { names: [], values: [new Map()] };
  if (Array.isArray(each.value)) return itemsFromList(each.with(each.value));
  const source = each.with(each.value);
  const { glob, csv, command } = source.value;
  if (Object.keys(source.value).length === 1) {
    if (glob !== undefined) return itemsNamed(await matchingPaths(source.with(glob, "glob"), context));
    if (csv !== undefined) return itemsFromCsv(source.with(csv, "csv"), context);
    if (command !== undefined) return itemsFromCommand(source.with(command, "command"), context);
  }
  throw each.error(`${each.name} takes one of glob, csv and command.`);
}

async function itemsFromCommand(data: Located<string>, { runCommand }: BatchContext): Promise<Items> {
  const { exit, stdout, stderr } = await runCommand(data.value);
  const text = stdout.trim();
  // grep exits with 1 when it finds nothing.
  if (!text && !stderr.trim() && exit <= 1)
    throw data.error(`${data.name} printed nothing, so it makes no task. Correct it, or remove the task.`);
  if (exit !== 0) {
    const output = oneLine((stderr.trim() || text).slice(-500), 500);
    throw data.error(`${data.name} exited with ${exit} in the sandbox: ${output} Correct it.`);
  }
  const json = jsonList(text);
  if (!json) return itemsNamed([...new Set(text.split("\n").flatMap((line) => line.trim() || []))]);
  const list = ItemList.safeParse(json).data;
  if (list) return itemsFromList(data.with(list));
  throw data.error(`${data.name} printed a JSON list with a null or a nested value. Print texts, or maps of texts.`);
}

/** A line may start with a bracket too, as the file `[id].tsx` does. */
function jsonList(text: string): unknown[] | undefined {
  try {
    return text.startsWith("[") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

function itemsFromList(list: Located<Extract<Entry["each"], unknown[]>>): Items {
  const rows = list.items().map((item) => {
    const pairs = typeof item.value === "object" ? Object.entries(item.value) : [["item", item.value] as const];
    return { item, values: new Map(pairs.map(([name, value]) => [name, String(value)])) };
  });
  if (!rows[0]) throw list.error(`${list.name} is empty, so it makes no task. Add items, or remove the task.`);
  const names = [...rows[0].values.keys()];
  for (const { item, values } of rows) {
    if (![...values.values()].some((value) => value.trim())) throw item.error(`${item.name} is empty. Remove it.`);
    if (values.size === names.length && names.every((name) => values.has(name))) continue;
    throw item.error(`${item.name} must have the keys of the first item: ${formatList(names)}.`);
  }
  return { names, values: rows.map(({ values }) => values) };
}

async function matchingPaths(data: Located<string | string[]>, { root, files }: BatchContext): Promise<string[]> {
  const paths = await files();
  const folders = [...new Set(paths.flatMap(foldersAbove))];
  const globs = Array.isArray(data.value) ? data.with(data.value).items() : [data.with(data.value)];
  if (globs.length === 0) throw data.error(`${data.name} is empty, so it makes no task. Give a glob.`);
  const found = globs.flatMap((glob) => {
    const among = glob.value.trim().endsWith("/") ? folders : [...folders, ...paths];
    const matches = among.filter(matchesWhole([repositoryGlob({ root }, glob)]));
    if (matches.length > 0) return matches;
    throw glob.error(
      `${quoted(glob.value)} matches nothing. Globs start at the repository's root, and skip ignored files.`,
    );
  });
  return [...new Set(found)].sort();
}

async function itemsFromCsv(data: Located<string>, { root, path }: BatchContext): Promise<Items> {
  const real = realOrSame(resolve(dirname(path), data.value));
  // The rows go to the model and into reports, so a repository's batch file may not name any file of the machine.
  const isWithin = (folder: string) => relativeWithin(realOrSame(folder), real) !== undefined;
  if (!isWithin(root) && (relativeWithin(root, path) !== undefined || !isWithin(dirname(path)))) {
    throw data.error(`${quoted(data.value)} lies outside the repository. Put it there, or beside the batch file.`);
  }
  if (real.split("/").includes(".git")) throw data.error(`${quoted(data.value)} is one of git's own files.`);
  const file = isAbsolute(data.value) ? data.value : join(dirname(data.file), data.value);
  const text = readText(real, { file, maxBytes: MAX_BATCH_BYTES });
  if (text === undefined) throw data.error(`There is no file ${file}. Give its path from the batch file's folder.`);
  return csvItems(text, file);
}

interface Row {
  cells: string[];
  line: number;
}

/** Excel may name its separator on the first line. Otherwise it is the commonest one in the header. */
function detectSeparator(text: string): { delimiter: string; skipped: number } {
  const named = /^"?sep=(.)"?\n/i.exec(text)?.[1];
  if (named) return { delimiter: named, skipped: 1 };
  const header = /^.*\S.*$/m.exec(text.slice(0, 65_536).replace(/"[^"]*"/g, "x"))?.[0] ?? "";
  const [delimiter = ","] = [",", ";", "\t"].sort((a, b) => header.split(b).length - header.split(a).length);
  return { delimiter, skipped: 0 };
}

function parseRows(text: string, file: string): Row[] {
  const { delimiter, skipped } = detectSeparator(text);
  const rows: Row[] = [];
  let line = skipped + 1;
  try {
    parse(text, {
      delimiter,
      from_line: line,
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      on_record(record: string[], { lines }) {
        const cells = record.map((cell) => cell.trim());
        if (cells.some(Boolean)) rows.push({ cells, line });
        line = lines + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const open = error.code === "CSV_QUOTE_NOT_CLOSED";
    const message = open ? 'A quote opens in this row and never closes. Write a " inside quotes as "".' : error.message;
    throw new FileError({ file, line }, message);
  }
  return rows;
}

function csvItems(text: string, file: string): Items {
  const [header, ...rows] = parseRows(text, file);
  if (!header || rows.length === 0) {
    const message = "There are no rows. Name the columns in the first, and give each task a row below it.";
    throw new FileError({ file, line: header?.line ?? 1 }, message);
  }
  const names = header.cells.filter(Boolean);
  const seen = new Set<string>();
  const twice = names.find((name) => seen.size === seen.add(normalizeKey(name)).size);
  if (twice) throw new FileError({ file, line: header.line }, `Two columns are named ${quoted(twice)}. Rename one.`);

  const values = rows.map(({ cells, line }) => {
    if (cells.slice(header.cells.length).some(Boolean)) {
      const message = `This row has ${plural(cells.length, "cell")}, and the header has ${header.cells.length}. Put quotes around a cell that holds the separator.`;
      throw new FileError({ file, line }, message);
    }
    return new Map(header.cells.flatMap((name, at) => (name ? [[name, cells[at] ?? ""]] : [])));
  });
  return { names, values };
}
