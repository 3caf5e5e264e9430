// Connects to the Redis that a run uses: a shared one, or a private server that it starts.
import { rm } from "node:fs/promises";
import { packFile, type Run } from "../../../core/protocol/run.js";
import type { Store } from "../../../core/store/store.js";
import type { Archive } from "../archive/archive.js";
import type { Reach } from "../archive/host-lock.js";
import type { ProcessContext } from "../context.js";
import { startPrivateServer } from "./private.js";

export interface RunRedis extends Reach {
  store: Store;
  /** Resolves with the cause if a private server ends for good. */
  failed?: Promise<string>;
  /** A private server keeps its data for the next host, unless told to `erase` it. */
  close(options: { erase: boolean }): Promise<void>;
}

/** BullMQ and ioredis are slow to load, and a command that only reads an archive needs neither. */
const loadStore = () => import("../../../core/store/connect.js");

export const connect = async (address: string): Promise<Store> => (await loadStore()).connectStore(address);

/** With no address, it starts the run's private server. */
export async function openRunRedis(
  { env, notify }: ProcessContext,
  archive: Archive,
  address?: string,
): Promise<RunRedis> {
  if (address !== undefined) {
    const store = await connect(address);
    return { store, address, shared: true, close: () => store.close() };
  }
  // The server starts while its client's code loads.
  const [server] = await Promise.all([
    startPrivateServer({ home: archive.home, folder: archive.serverFolder, env, notify }),
    loadStore(),
  ]);
  const store = await connect(server.address).catch(async (error: unknown) => {
    await server.stop();
    throw error;
  });
  return {
    store,
    address: server.address,
    shared: false,
    failed: server.failed,
    async close({ erase }) {
      await store.close().finally(() => server.stop());
      if (erase) await rm(archive.serverFolder, { recursive: true, force: true });
    },
  };
}

export async function sendPacks({ home }: ProcessContext, store: Store, { id, base }: Run): Promise<void> {
  for (const { name } of base.packs) await store.sendPack(id, name, packFile(home, name));
}
