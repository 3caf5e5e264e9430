// Git packs on their way to remote workers: a hash of numbered chunks, their count and their digest.
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { nanoid } from "nanoid";
import { type Connection, script } from "./connection.js";
import { KEEP_MS, PACKS, UPLOADS } from "./keys.js";
import { BASICS } from "./lua.js";

/** Small enough that lock renewals on the same connection are not kept waiting. */
const CHUNK_BYTES = 2 << 20;

/** A pack does not expire while a run in Redis uses it. */
export const PINNING = `
local function pin(name)
  local pack = '${PACKS}' .. name
  if call('EXISTS', pack) == 0 or call('HSETNX', pack, 'run ' .. run, 1) == 0 then return end
  call('HSET', runKey, 'pack ' .. name, 1)
  call('HINCRBY', pack, 'runs', 1)
  call('PERSIST', pack)
end

local function unpin(name)
  local pack = '${PACKS}' .. name
  if call('HDEL', pack, 'run ' .. run) == 1 and call('HINCRBY', pack, 'runs', -1) == 0 then
    call('PEXPIRE', pack, ${KEEP_MS.pack})
  end
end
`;

/** Puts an upload, if one is given, in the pack's place. Says whether the pack is there, and if so keeps it for the run. */
const keepPack = script<0 | 1>(`${BASICS}${PINNING}
local name, upload = take(), take()
local pack = '${PACKS}' .. name
if upload ~= '' and call('EXISTS', upload) == 1 and call('RENAMENX', upload, pack) == 0 then call('UNLINK', upload) end
if call('EXISTS', pack) == 0 then return 0 end
if call('PTTL', pack) ~= -1 then call('PEXPIRE', pack, ${KEEP_MS.pack}) end
if call('EXISTS', runKey) == 1 then pin(name) end
return 1
`);

const putChunk = script<null>(`${BASICS}
local upload = take()
call('HSET', upload, unpack(ARGV, taken + 1))
call('PEXPIRE', upload, ${KEEP_MS.upload})
`);

export async function sendPack(connection: Connection, run: string, name: string, file: string): Promise<void> {
  if (await connection.run(keepPack, [run, name, ""])) return;
  const upload = UPLOADS + nanoid();
  const digest = createHash("sha256");
  let chunks = 0;
  try {
    for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
      digest.update(chunk);
      await connection.run(putChunk, [run, upload, chunks++, chunk]);
    }
    await connection.run(putChunk, [run, upload, "chunks", chunks, "sha256", digest.digest("hex")]);
    if ((await connection.call((redis) => redis.hlen(upload))) !== chunks + 2) {
      throw new Error("Redis lost a part of the repository while it was being sent. Try again.");
    }
    await connection.run(keepPack, [run, name, upload]);
  } catch (error) {
    await connection.call((redis) => redis.unlink(upload)).catch(() => {});
    throw error;
  }
}

export async function fetchPack(connection: Connection, name: string, file: string): Promise<void> {
  const key = PACKS + name;
  const missing = () => new Error(`The repository's pack ${name} is not in Redis. Resume the run to send it again.`);
  const [chunks, sha256] = await connection.call((redis) => redis.hmget(key, "chunks", "sha256"));
  if (!sha256) throw missing();

  async function* checkedChunks() {
    const digest = createHash("sha256");
    for (let index = 0; index < Number(chunks); index++) {
      const chunk = await connection.call((redis) => redis.hgetBuffer(key, String(index)));
      if (!chunk) throw missing();
      digest.update(chunk);
      yield chunk;
    }
    if (digest.digest("hex") === sha256) return;
    await connection.call((redis) => redis.unlink(key));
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
