import { createHash } from "node:crypto";
import { lutimesSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { writeWhole } from "../util/write.js";

// Offsets in version 2 of the index format (gitformat-index).
const HEADER = { count: 8, length: 12 };
const ENTRY = { mtime: 8, mtimeNanos: 12, path: 62 };
const CHECKSUM_LENGTH = 20;

/**
 * Makes a new checkout's youngest files two seconds old, on disk and in its index. Git reads every file that is as young
 * as the index, so each task's `git status` would read them all. Having git refresh the index would read them all now.
 */
export async function backdate(top: string): Promise<void> {
  const file = join(top, ".git", "index");
  const index = readFileSync(file);
  // By the file system's own clock. Any later edit has at least this date, and so differs from an older file.
  const written = Math.floor(statSync(file).mtimeMs / 1000);
  const seconds = written - 2;
  const prefix = Buffer.from(`${top}/`);
  for (let left = index.readUInt32BE(HEADER.count), at = HEADER.length; left > 0; left--) {
    const end = index.indexOf(0, at + ENTRY.path);
    if (index.readUInt32BE(at + ENTRY.mtime) >= written) {
      lutimesSync(Buffer.concat([prefix, index.subarray(at + ENTRY.path, end)]), seconds, seconds);
      index.writeUInt32BE(seconds, at + ENTRY.mtime);
      index.writeUInt32BE(0, at + ENTRY.mtimeNanos);
    }
    at += (end - at + 8) & ~7;
    if (left % 2000 === 0) await setImmediate();
  }
  const body = index.subarray(0, -CHECKSUM_LENGTH);
  // Whole, since git may be reading it.
  writeWhole(file, Buffer.concat([body, createHash("sha1").update(body).digest()]));
}
