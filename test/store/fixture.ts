import { EventEmitter, on } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { blobId, Checkpoint } from "../../core/protocol/checkpoint.js";
import { newRunId } from "../../core/protocol/ids.js";
import { Run } from "../../core/protocol/run.js";
import { connectStore } from "../../core/store/connect.js";
import { openRedis } from "./redis.js";

export const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "cordon-store-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function testRedis(flags?) {
  const redis = await openRedis(flags);
  onTestFinished(() => redis.close());
  return redis;
}

export async function storeAt(address) {
  const store = await connectStore(address);
  onTestFinished(() => store.close());
  return store;
}

export function aRun(packs = []) {
  const id = newRunId();
  const lists = { agents: [], skills: [], rules: [], hooks: [], mcpServers: [], extensions: [] };
  return Run.parse({
    version: 1,
    id,
    createdAt: 1,
    base: { head: "a".repeat(40), branch: null, refs: {}, shallow: [], packs, exclude: "" },
    config: { ...lists, aliases: {}, brokenAgents: {}, models: {}, compactAt: 1000, resources: {} },
    approvals: "deny",
    root: {
      ...{ id, agent: "orchestrator", description: "d", prompt: "p", model: "sonnet" },
      ...{ grant: [], budget: {}, depth: 3, above: [], checkpoint: Checkpoint.base.id },
    },
    warnings: [],
  });
}

export const blobsOf = (...texts) => new Map(texts.map((text) => [blobId(Buffer.from(text)), Buffer.from(text)]));
export const message = (to, text = "hello") => ({ to, mail: { kind: "message", from: "user", text } });
export const warning = (text) => ({ type: "warning", text });

/** A worker whose activations the test steers: each waits until it is told to `finish` or `fail`. */
export async function steer(store, { concurrency = 16, leaseMs = 15_000, ...more } = {}) {
  const arrivals = new EventEmitter();
  const queue = on(arrivals, "lease");
  const [errors, seen] = [[], []];
  const serving = await store.serve(
    { name: "steered", concurrency, leaseMs, onError: (error) => errors.push(error), ...more },
    async (lease) => {
      const opened = await lease.open(0);
      let seq = opened.events.length;
      seen.push(lease.task);
      await new Promise((finish, fail) => {
        const stamp = (facts) => facts.map((fact) => ({ ...fact, task: lease.task, seq: seq++, at: 1 }));
        async function write(facts, { blobs = new Map(), mail = [] } = {}) {
          const before = seq;
          return lease.append({ events: stamp(facts), blobs, mail }).catch((error) => {
            seq = before;
            throw error;
          });
        }
        arrivals.emit("lease", { lease, opened, stamp, write, finish, fail });
      });
    },
  );
  return { serving, errors, seen, next: async () => (await queue.next()).value[0] };
}

/** A new run on a new Redis, with its root active. */
export async function started(options?) {
  const redis = await testRedis();
  const store = await storeAt(redis.url);
  const run = aRun();
  await store.create(run, new Map());
  const worker = await steer(store, options);
  const root = await worker.next();
  async function child(name) {
    await store.wake(`${run.id}.${name}`);
    return worker.next();
  }
  return { redis, store, run, id: run.id, worker, root, child };
}

/** The first `length` entries of the log after `skip`, and the blobs that came with them. */
export async function logOf(store, run, length, skip = 0) {
  const log = { entries: [], blobs: [] };
  for await (const page of store.follow(run, skip, new AbortController().signal)) {
    log.entries.push(...page.entries);
    log.blobs.push(...page.blobs);
    if (log.entries.length >= length) return log;
  }
}
