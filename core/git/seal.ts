// Tells whether something in the cache is still as it was made, without reading all of it each time.

import { createHash } from "node:crypto";
import { createReadStream, lstatSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { attempt } from "../util/paths.js";
import { writeWhole } from "../util/write.js";

const SLASH = Buffer.from("/");
/** What a cached folder holds that may change. */
const UNSEALED = /^(leases|seal|\w+\.(true|false))$/;

/** Records the state of a folder that has just been built. */
export async function seal(folder: string): Promise<void> {
  writeWhole(join(folder, "seal"), await digestOf(folder));
}

/** Differs for each build of a folder. Undefined if the folder is gone, or is known to be damaged. */
export const readSeal = (folder: string): string | undefined =>
  attempt(() => readFileSync(join(folder, "seal"), "utf8"));

export const breakSeal = (folder: string): void => rmSync(join(folder, "seal"), { force: true });

/** Whether no file has been changed, added or removed since `seal`. */
export const matchesSeal = (folder: string): Promise<boolean> =>
  digestOf(folder).then(
    (digest) => digest === readSeal(folder),
    () => false,
  );

/** Goes by change times, which every write moves and no program can set. */
async function digestOf(top: string): Promise<string> {
  const hash = createHash("sha1");
  const pending = readdirSync(top)
    .filter((name) => !UNSEALED.test(name))
    .map((name) => Buffer.from(join(top, name)));
  const start = Buffer.byteLength(top);
  let count = 0;
  for (let path = pending.pop(); path; path = pending.pop()) {
    const stats = lstatSync(path);
    hash.update(path.subarray(start));
    if (stats.isDirectory()) {
      for (const name of readdirSync(path, "buffer")) pending.push(Buffer.concat([path, SLASH, name]));
    } else if (path.includes("/.git/objects/pack/", start)) {
      // Packs are hard links, whose times move whenever another folder links to them.
      hash.update(`\0${await isWholePackFile(String(path))}\0`);
    } else hash.update(`\0${stats.size} ${stats.ctimeMs}\0`);
    if (++count % 2000 === 0) await setImmediate();
  }
  return hash.digest("hex");
}

const CHECKSUM_LENGTH = 20;
/** A pack that has been checked is dated at this millisecond of a second. Any write takes the mark away. */
const CHECKED_MS = 500;

/** Whether a pack or its index is there, and matches the checksum that ends it. */
export async function isWholePackFile(file: string): Promise<boolean> {
  try {
    const { size, mtimeMs } = statSync(file);
    if (mtimeMs % 1000 === CHECKED_MS) return true;
    const [hash, end] = [createHash("sha1"), size - CHECKSUM_LENGTH];
    for await (const chunk of createReadStream(file, { end: end - 1, highWaterMark: 1 << 20 })) hash.update(chunk);
    const checksum = Buffer.concat(await createReadStream(file, { start: end }).toArray());
    if (!hash.digest().equals(checksum)) return false;
    markWhole(file);
    return true;
  } catch {
    return false;
  }
}

/** Dates a pack or an index that is known to be whole as just used. */
export function markWhole(file: string): void {
  const seconds = Math.floor(Date.now() / 1000) - 1 + CHECKED_MS / 1000;
  utimesSync(file, seconds, seconds);
}
