// A run's blobs in Redis. A large one is kept in pieces, since Redis holds several copies of whatever a script is given.

import pLimit from "p-limit";
import { blobId } from "../protocol/checkpoint.js";
import { memo } from "../util/memo.js";
import type { Connection } from "./connection.js";
import { PARTS, runKey } from "./keys.js";
import type { Pair } from "./lua.js";
import { StoreDamaged, StoreFull } from "./store.js";

/** With its header, a piece just fits one of the sizes that Redis allocates. */
export const PIECE_BYTES = 2 * 2 ** 20 - 64;
const PIECES_AT_ONCE = 4;
const MAX_BLOB_MB = 500;

/** The fields that hold a blob: `ID`, or else `ID:OFFSET` for each piece and then `ID:size`, which shows that it is whole. */
export function fieldsOf(id: string, content: Buffer): Pair[] {
  if (content.length > MAX_BLOB_MB * 2 ** 20)
    throw new StoreFull(`A changed file is over ${MAX_BLOB_MB} MB, the most that a run can hold. Have git ignore it.`);
  if (content.length <= PIECE_BYTES) return [[id, content]];
  const pieces = offsetsIn(content.length).map((at): Pair => [`${id}:${at}`, content.subarray(at, at + PIECE_BYTES)]);
  return [...pieces, [`${id}:size`, String(content.length)]];
}

const offsetsIn = (size: number): number[] =>
  Array.from({ length: Math.ceil(size / PIECE_BYTES) }, (_, index) => index * PIECE_BYTES);

/** Large blobs are read in turn, so that a reader who asks for many and keeps none holds only one. */
const turnsOf = memo((_: Connection) => pLimit(1));

export async function findBlob(connection: Connection, run: string, id: string): Promise<Buffer | undefined> {
  const key = runKey(run) + PARTS.blobs;
  const [whole, size] = await connection.call((redis) => redis.hmgetBuffer(key, id, `${id}:size`));
  const content = whole ?? (size && (await turnsOf(connection)(joinPieces, connection, key, id, Number(size))));
  if (content && blobId(content) !== id)
    throw new StoreDamaged(`The blob ${id} of the run ${run} is damaged in Redis.`);
  return content ?? undefined;
}

/** Undefined if the blob has left Redis meanwhile. */
async function joinPieces(connection: Connection, key: string, id: string, size: number): Promise<Buffer | undefined> {
  const content = Buffer.alloc(size);
  const limit = pLimit(PIECES_AT_ONCE);
  const readPiece = async (at: number) =>
    (await connection.call((redis) => redis.hgetBuffer(key, `${id}:${at}`)))?.copy(content, at);
  const found = await Promise.all(offsetsIn(size).map((at) => limit(readPiece, at)));
  return found.includes(undefined) ? undefined : content;
}
