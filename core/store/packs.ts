// Git packs on their way to remote workers: a hash of numbered chunks, their count and their digest.
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { nanoid } from "nanoid";
import { KEEP_MS, PACKS, UPLOADS } from "./keys.js";
import { type Link, script } from "./link.js";
import { BASICS } from "./scripts/common.js";
import { keepPack } from "./scripts/runs.js";

/** Small enough that lock renewals on the same connection are not kept waiting. */
const CHUNK_BYTES = 2 << 20;

const put = script<null>(`${BASICS}
local upload = take()
call('HSET', upload, unpack(ARGV, taken + 1))
call('PEXPIRE', upload, ${KEEP_MS.upload})
`);

export async function sendPack(link: Link, run: string, name: string, file: string): Promise<void> {
  if (await link.run(keepPack, [run, name, ""])) return;
  const upload = UPLOADS + nanoid();
  const digest = createHash("sha256");
  let chunks = 0;
  try {
    for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
      digest.update(chunk);
      await link.run(put, [run, upload, chunks++, chunk]);
    }
    await link.run(put, [run, upload, "chunks", chunks, "sha256", digest.digest("hex")]);
    if ((await link.call((redis) => redis.hlen(upload))) !== chunks + 2) {
      throw new Error("Redis lost a part of the repository while it was being sent. Try again.");
    }
    await link.run(keepPack, [run, name, upload]);
  } catch (error) {
    await link.call((redis) => redis.unlink(upload)).catch(() => {});
    throw error;
  }
}

export async function fetchPack(link: Link, name: string, file: string): Promise<void> {
  const key = PACKS + name;
  const missing = () => new Error(`The repository's pack ${name} is not in Redis. Resume the run to send it again.`);
  const [chunks, sha256] = await link.call((redis) => redis.hmget(key, "chunks", "sha256"));
  if (!sha256) throw missing();

  async function* checkedChunks() {
    const digest = createHash("sha256");
    for (let index = 0; index < Number(chunks); index++) {
      const chunk = await link.call((redis) => redis.hgetBuffer(key, String(index)));
      if (!chunk) throw missing();
      digest.update(chunk);
      yield chunk;
    }
    if (digest.digest("hex") === sha256) return;
    await link.call((redis) => redis.unlink(key));
    throw new Error(`The repository's pack ${name} was damaged in Redis. Resume the run to send it again.`);
  }

  const partial = `${file}.${nanoid()}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    await pipeline(checkedChunks, createWriteStream(partial));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}
