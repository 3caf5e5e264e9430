// Writes tar archives for the engine to unpack. A file's name is any bytes, which the tar libraries cannot carry.
import { closeSync, lstatSync, openSync, readdirSync, readlinkSync, readSync, type Stats } from "node:fs";
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { decodeName, encodeName } from "../../../core/protocol/names.js";

const BLOCK = 512;
const CHUNK_BYTES = 1024 * 1024;
const NAME_BYTES = 100;

export interface Member {
  /** Inside the archive. */
  path: string;
  owner: number;
  /** On this machine. Absent: an empty folder. */
  source?: { path: Buffer; stats: Stats };
}

/** A file or folder and all below it. Links are not followed, and sockets, pipes and devices are left out. */
export function* walk(from: string, path: string, owner: number, skip?: (path: string) => boolean): Generator<Member> {
  if (skip?.(path)) return;
  const source = encodeName(from);
  const stats = lstatSync(source, { throwIfNoEntry: false });
  if (!stats || !(stats.isFile() || stats.isDirectory() || stats.isSymbolicLink())) return;
  yield { path, owner, source: { path: source, stats } };
  if (!stats.isDirectory()) return;
  for (const name of readdirSync(source, "buffer").map(decodeName)) {
    yield* walk(`${from}/${name}`, `${path}/${name}`, owner, skip);
  }
}

/** Unpacks into a folder of a container, which must lie on a volume. */
export async function upload(container: Docker.Container, folder: string, members: Iterable<Member>): Promise<void> {
  const archive = Readable.from(inChunks(pack(members)), { objectMode: false });
  await container.putArchive(archive, { path: folder }).finally(() => archive.destroy());
}

function* pack(members: Iterable<Member>): Generator<Buffer> {
  for (const { path, owner, source } of members) {
    const stats = source?.stats;
    const link = source?.stats.isSymbolicLink() ? readlinkSync(source.path, "buffer") : undefined;
    const name = encodeName(path);
    if (name.length > NAME_BYTES) yield* longName("L", name);
    if (link && link.length > NAME_BYTES) yield* longName("K", link);
    const type = link ? "2" : stats?.isFile() ? "0" : "5";
    const size = stats?.isFile() ? stats.size : 0;
    const mode = type === "0" && !((stats?.mode ?? 0) & 0o100) ? 0o644 : 0o755;
    yield header({ name, type, size, mode, owner, time: (stats?.mtimeMs ?? Date.now()) / 1000, link });
    if (source && size > 0) yield* content(source.path, size);
  }
  yield Buffer.alloc(2 * BLOCK);
}

type Fields = { name: Buffer; type: string; size: number; mode?: number; owner?: number; time?: number; link?: Buffer };

function header({ name, type, size, mode = 0, owner = 0, time = 0, link }: Fields): Buffer {
  const block = Buffer.alloc(BLOCK);
  const octal = (value: number, at: number, digits: number) =>
    block.write(Math.max(0, Math.floor(value)).toString(8).padStart(digits, "0"), at, digits);
  name.copy(block, 0, 0, NAME_BYTES);
  octal(mode, 100, 7);
  octal(owner, 108, 7);
  octal(owner, 116, 7);
  octal(size, 124, 12);
  octal(time, 136, 11);
  block.write(`        ${type}`, 148);
  link?.copy(block, 157, 0, NAME_BYTES);
  block.write("ustar  ", 257);
  const checksum = block.reduce((sum, byte) => sum + byte, 0);
  octal(checksum, 148, 7);
  return block;
}

const padded = (size: number) => Math.ceil(size / BLOCK) * BLOCK;

function* longName(type: "L" | "K", name: Buffer): Generator<Buffer> {
  yield header({ name: Buffer.from("././@LongLink"), type, size: name.length });
  yield Buffer.concat([name], padded(name.length));
}

/** Exactly `size` bytes and their padding, even of a file that changes meanwhile. */
function* content(path: Buffer, size: number): Generator<Buffer> {
  const file = openSync(path, "r");
  try {
    for (let at = 0; at < size; at += CHUNK_BYTES) {
      const length = Math.min(CHUNK_BYTES, size - at);
      const chunk = Buffer.alloc(padded(length));
      readSync(file, chunk, 0, length, at);
      yield chunk;
    }
  } finally {
    closeSync(file);
  }
}

function* inChunks(parts: Iterable<Buffer>): Generator<Buffer> {
  const gathered: Buffer[] = [];
  let size = 0;
  for (const part of parts) {
    gathered.push(part);
    size += part.length;
    if (size < CHUNK_BYTES) continue;
    yield Buffer.concat(gathered.splice(0));
    size = 0;
  }
  yield Buffer.concat(gathered);
}
