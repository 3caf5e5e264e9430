// The Redis in which a run takes place, and the worker beside a private one.
import { rm } from "node:fs/promises";
import type { Store } from "../../../core/store/store.js";
import type { BackendName } from "../../../sandbox/sandbox.js";
import type { Archive } from "../archive/archive.js";
import type { Reach } from "../archive/claim.js";
import type { Site } from "../site.js";

export interface Venue extends Reach {
  store: Store;
  /** Resolves with the cause if a private server ends for good. */
  failed?: Promise<string>;
  /** A private server keeps its data for the next host, unless told to `erase` it. */
  close(options: { erase: boolean }): Promise<void>;
}

/** A worker in this process, with its sandboxes. The library supplies it. */
export interface Crew {
  readonly sandbox: BackendName;
  serve(store: Store): Promise<void>;
  close(): Promise<void>;
}

export const connect = async (address: string): Promise<Store> =>
  (await import("../../../core/store/connect.js")).connectStore(address);

/** With no address, it starts the run's private server. */
export async function openVenue({ env, notify }: Site, archive: Archive, address?: string): Promise<Venue> {
  if (address !== undefined) {
    const store = await connect(address);
    return { store, address, shared: true, close: () => store.close() };
  }
  const { startPrivateServer } = await import("../redis/private.js");
  // The server starts while its client's code loads.
  const [server] = await Promise.all([
    startPrivateServer({ folder: archive.serverFolder, env, notify }),
    import("../../../core/store/connect.js"),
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
