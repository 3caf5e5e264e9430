// Large contents go to the engine once. They are kept in a volume, and each task gets an overlay on them in constant time.
// The volume belongs to a container of its own, so it is removed when this process ends, even by SIGKILL.
import { setMaxListeners } from "node:events";
import type Docker from "dockerode";
import { shellArgv } from "../../shell/protocol.js";
import { ShellPool } from "../../shell/shell.js";
import { DISK_USAGE, usageIn } from "../disk.js";
import { upload } from "./archive.js";
import { type Engine, execIn, type RunningContainer, startContainer, volume, WAIT_FOR_END } from "./containers.js";
import type { Contents } from "./contents.js";
import { SERVICE_USER, TASK_USER, userAndGroup } from "./layout.js";

const MOUNT_POINT = "/shared";
/** A run's next task, or its `verify`, usually comes within this time. */
export const IDLE_MS = 5 * 60_000;

/** One task's private view of a shared volume. */
interface Overlay {
  mounts: Docker.MountSettings[];
  /** Aborts if the volume's container ends. The files then vanish, and that must not be recorded as the task's change. */
  lost: AbortSignal;
  /** The bytes that the task has written to it. */
  used(): Promise<number>;
  /** Call this once the task's container is gone. */
  release(): Promise<void>;
}

interface SharedVolume {
  running: RunningContainer;
  lost: AbortSignal;
  shells: ShellPool;
  /** The volume's path on the engine's machine. */
  source: string;
}

type CacheEntry = { shared: Promise<SharedVolume>; users: number; idle?: NodeJS.Timeout; clear(): Promise<void> };

export class SharedVolumes {
  readonly #engine: Engine;
  readonly #entries = new Map<string, CacheEntry>();
  #serial = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async overlay(contents: Contents, image: string): Promise<Overlay> {
    const entry = this.#entries.get(contents.key) ?? this.#create(contents, image);
    clearTimeout(entry.idle);
    entry.users++;
    const countDown = () => {
      if (--entry.users > 0) return;
      entry.idle = setTimeout(() => entry.clear(), IDLE_MS).unref();
    };

    try {
      const { shells, source, lost } = await entry.shared;
      const own = `tasks/${++this.#serial}`;
      await shells.inWorkspace(`mkdir -p ${own}/upper ${own}/work 2>&1`);
      const layers = `lowerdir=${source}/workspace,upperdir=${source}/${own}/upper,workdir=${source}/${own}/work`;
      return {
        mounts: [
          volume(contents.workspace.target, { type: "overlay", device: "overlay", o: layers }),
          ...contents.mounts.map(({ target }, index) => ({
            ...volume(target, { type: "none", device: `${source}/mount-${index}`, o: "bind" }),
            ReadOnly: true,
          })),
        ],
        lost,
        used: () => shells.inWorkspace(`set -- ${own}/upper; ${DISK_USAGE}`).then(usageIn),
        async release() {
          await shells.inWorkspace(`rm -rf ${own} || { chmod -R u+rwX ${own}; rm -rf ${own}; }`).catch(() => {});
          countDown();
        },
      };
    } catch (error) {
      countDown();
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#entries.values()].map((entry) => entry.clear()));
  }

  #create(contents: Contents, image: string): CacheEntry {
    const shared = createSharedVolume(this.#engine, contents, image);
    const clear = async () => {
      if (this.#entries.get(contents.key) !== entry) return;
      this.#entries.delete(contents.key);
      await (await shared.catch(() => undefined))?.running.remove();
    };
    const entry: CacheEntry = { shared, users: 0, clear };
    this.#entries.set(contents.key, entry);
    shared.then(({ lost }) => (lost.aborted ? clear() : lost.addEventListener("abort", clear)), clear);
    return entry;
  }
}

async function createSharedVolume(
  engine: Engine,
  { workspace, mounts }: Contents,
  image: string,
): Promise<SharedVolume> {
  const running = await startContainer(engine, {
    Image: image,
    Entrypoint: ["bash", "-c", WAIT_FOR_END],
    Cmd: [],
    User: userAndGroup(SERVICE_USER),
    WorkingDir: "/",
    Labels: { "cordon.role": "shelf" },
    HostConfig: { NetworkMode: "none", ReadonlyRootfs: true, Mounts: [volume(MOUNT_POINT)], Tmpfs: { "/tmp": "" } },
  });
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  running.stdio.once("close", () => ended.abort()).resume();
  try {
    const { container } = running;
    function* members() {
      yield { path: "tasks", owner: TASK_USER };
      yield* workspace.members("workspace");
      for (const [index, mount] of mounts.entries()) yield* mount.members(`mount-${index}`);
    }
    await upload(container, MOUNT_POINT, members());
    const source = (await container.inspect()).Mounts.find(({ Destination }) => Destination === MOUNT_POINT)?.Source;
    if (!source) throw new Error("The engine does not say where it keeps a volume.");
    const shells = new ShellPool({
      root: MOUNT_POINT,
      env: {},
      openShell: () => execIn(container, shellArgv(), TASK_USER),
    });
    return { running, shells, source, lost: ended.signal };
  } catch (error) {
    await running.remove();
    throw error;
  }
}
