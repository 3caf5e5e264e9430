// The items that an entry's `each` stands for.
import { dirname, isAbsolute, join, resolve } from "node:path";
import { matchesWhole } from "../../../core/policy/glob.js";
import { foldersAbove } from "../../../core/protocol/names.js";
import { formatList } from "../../../core/util/text.js";
import { inside } from "../files.js";
import { repositoryGlob } from "../permissions/paths.js";
import { conform } from "../read/conform.js";
import type { Data } from "../read/data.js";
import { quoted } from "../read/problem.js";
import { readText } from "../read/text.js";
import { realOrSame } from "../state.js";
import { EachSource, type Entry } from "./schema.js";
import type { Values } from "./template.js";

export const MAX_BATCH_BYTES = 16 * 1024 * 1024;

export interface Items {
  /** The placeholders. The first one's value names the task. */
  names: string[];
  values: Values[];
}

export interface Surroundings {
  /** The top of the repository, and the batch file's own path. */
  root: string;
  path: string;
  /** The files that the run starts with. */
  files(): Promise<string[]>;
}

const itemsNamed = (items: string[]): Items => ({
  names: ["item"],
  values: items.map((item) => new Map([["item", item]])),
});

export async function itemsOf(each: Data<Entry["each"]>, around: Surroundings): Promise<Items> {
  if (each.value === undefined) return { names: [], values: [new Map()] };
  if (Array.isArray(each.value)) return listed(each.with(each.value));
  const source = conform(each, EachSource);
  const { glob, csv } = source.value;
  if (glob !== undefined && csv === undefined) return itemsNamed(await matching(source.with(glob, "glob"), around));
  if (csv !== undefined && glob === undefined) return tabled(source.with(csv, "csv"), around);
  throw each.error(`${each.name} takes one of glob and csv.`);
}

function listed(list: Data<Extract<Entry["each"], unknown[]>>): Items {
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

async function matching(data: Data<string | string[]>, { root, files }: Surroundings): Promise<string[]> {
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

async function tabled(data: Data<string>, { root, path }: Surroundings): Promise<Items> {
  const real = realOrSame(resolve(dirname(path), data.value));
  // The rows go to the model and into reports, so a repository's batch file may not name any file of the machine.
  const isWithin = (folder: string) => inside(realOrSame(folder), real) !== undefined;
  if (!isWithin(root) && (inside(root, path) !== undefined || !isWithin(dirname(path)))) {
    throw data.error(`${quoted(data.value)} lies outside the repository. Put it there, or beside the batch file.`);
  }
  if (real.split("/").includes(".git")) throw data.error(`${quoted(data.value)} is one of git's own files.`);
  const file = isAbsolute(data.value) ? data.value : join(dirname(data.file), data.value);
  const text = readText(real, { file, maxBytes: MAX_BATCH_BYTES });
  if (text === undefined) throw data.error(`There is no file ${file}. Give its path from the batch file's folder.`);
  return (await import("./csv.js")).csvItems(text, file);
}
