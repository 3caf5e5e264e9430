// How the user's working tree differs from their HEAD, by name.
import { Entry } from "../protocol/checkpoint.js";
import { git, records } from "./git.js";
import { isLitter } from "./litter.js";
import type { Repo } from "./repo.js";

export interface Difference {
  /** The file in HEAD. */
  before: Entry | null;
  /** The mode that git sees on disk, null if it sees no file, or undefined if the file is not tracked. */
  mode?: Entry["mode"] | null;
}

export interface Status {
  differences: Map<string, Difference>;
  /** Files, and folders with a final slash, that an ignore pattern names. */
  ignored: string[];
  /** Repositories inside this one that git does not track, and submodules that differ from HEAD. */
  nested: string[];
  /** Files with unresolved conflicts. */
  unmerged: string[];
}

const modeOf = (text?: string) => Entry.shape.mode.safeParse(text).data ?? null;

function entryFrom(text: string | undefined, oid = ""): Entry | null {
  const mode = modeOf(text);
  return mode && { mode, oid };
}

export async function readStatus(repo: Repo): Promise<Status> {
  const flags = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty", "--no-renames"];
  const status: Status = { differences: new Map(), ignored: [], nested: [], unmerged: [] };
  const { differences } = status;
  for (const record of records(await git(repo, ["status", "--porcelain=v2", "-z", ...flags]), "\0")) {
    const fields = record.split(" ");
    const from = (index: number) => fields.slice(index).join(" ");
    if (fields[0] === "!") status.ignored.push(from(1));
    else if (fields[0] === "?" && record.endsWith("/")) status.nested.push(from(1).slice(0, -1));
    else if (fields[0] === "?" && isLitter(from(1))) continue;
    // After `git rm --cached`, a file is listed twice: as deleted, and then as untracked.
    else if (fields[0] === "?") differences.set(from(1), { before: differences.get(from(1))?.before ?? null });
    else if (fields[2]?.startsWith("S")) status.nested.push(from(fields[0] === "u" ? 10 : 8));
    else if (fields[0] === "1") {
      differences.set(from(8), { before: entryFrom(fields[3], fields[6]), mode: modeOf(fields[5]) });
    } else if (fields[0] === "u") {
      status.unmerged.push(from(10));
      differences.set(from(10), { before: null, mode: modeOf(fields[6]) });
    }
  }
  if (status.unmerged.length > 0) await findInHead(repo, differences);
  return status;
}

/** The status of an unmerged file does not say what HEAD has. */
async function findInHead(repo: Repo, differences: Map<string, Difference>): Promise<void> {
  for (const record of records(await git(repo, ["ls-tree", "-r", "-z", "HEAD"]), "\0")) {
    const tab = record.indexOf("\t");
    const [mode, , oid] = record.slice(0, tab).split(" ");
    const difference = differences.get(record.slice(tab + 1));
    if (difference) difference.before = entryFrom(mode, oid);
  }
}
