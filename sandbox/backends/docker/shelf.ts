// Large contents go to the engine once. They lie in a volume, and each task gets an overlay on them in constant time.
// The volume belongs to a container of its own, so it goes when this process does, however that ends.
import { setMaxListeners } from "node:events";
import type Docker from "dockerode";
import { laneArgv } from "../../shell/scripts.js";
import { Shell } from "../../shell/shell.js";
import { upload } from "./archive.js";
import { volume } from "./container.js";
import { type RunningContainer, startContainer, WAIT_FOR_END } from "./containers.js";
import type { Contents } from "./contents.js";
import { attach } from "./exec.js";
import { TASK_USER, userAndGroup, WARDEN } from "./layout.js";

const SHELF = "/shelf";
/** A run's next task, or its `verify`, usually comes within this time. */
const IDLE_MS = 5 * 60_000;

/** What one task has of a shelf. */
export interface Loan {
  mounts: Docker.MountSettings[];
  /** Aborts if the shelf's container ends. The files then vanish, which no checkpoint may take for the task's doing. */
  lost: AbortSignal;
  /** For when its container has gone. */
  giveBack(): Promise<void>;
}

interface Shelf {
  held: RunningContainer;
  lost: AbortSignal;
  shell: Shell;
  /** The volume's place, as the engine itself names it. */
  place: string;
}

type Stock = { shelf: Promise<Shelf>; loans: number; idle?: NodeJS.Timeout; clear(): Promise<void> };

export class Shelves {
  readonly #docker: Docker;
  readonly #stocks = new Map<string, Stock>();
  #serial = 0;

  constructor(docker: Docker) {
    this.#docker = docker;
  }

  async lend(contents: Contents, image: string): Promise<Loan> {
    const stock = this.#stocks.get(contents.key) ?? this.#stock(contents, image);
    clearTimeout(stock.idle);
    stock.loans++;
    const release = () => {
      if (--stock.loans > 0) return;
      stock.idle = setTimeout(() => stock.clear(), IDLE_MS).unref();
    };

    try {
      const { shell, place, lost } = await stock.shelf;
      const own = `tasks/${++this.#serial}`;
      await shell.call(`mkdir -p ${own}/upper ${own}/work 2>&1`);
      const layers = `lowerdir=${place}/workspace,upperdir=${place}/${own}/upper,workdir=${place}/${own}/work`;
      return {
        mounts: [
          volume(contents.workspace.target, { type: "overlay", device: "overlay", o: layers }),
          ...contents.mounts.map(({ target }, index) => ({
            ...volume(target, { type: "none", device: `${place}/mount-${index}`, o: "bind" }),
            ReadOnly: true,
          })),
        ],
        lost,
        async giveBack() {
          await shell.call(`rm -rf ${own} || { chmod -R u+rwX ${own}; rm -rf ${own}; }`).catch(() => {});
          release();
        },
      };
    } catch (error) {
      release();
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#stocks.values()].map((stock) => stock.clear()));
  }

  #stock(contents: Contents, image: string): Stock {
    const shelf = fill(this.#docker, contents, image);
    const clear = async () => {
      if (this.#stocks.get(contents.key) !== stock) return;
      this.#stocks.delete(contents.key);
      await (await shelf.catch(() => undefined))?.held.remove();
    };
    const stock: Stock = { shelf, loans: 0, clear };
    this.#stocks.set(contents.key, stock);
    shelf.then(({ lost }) => (lost.aborted ? clear() : lost.addEventListener("abort", clear)), clear);
    return stock;
  }
}

async function fill(docker: Docker, { workspace, mounts }: Contents, image: string): Promise<Shelf> {
  const held = await startContainer(docker, {
    Image: image,
    Entrypoint: ["bash", "-c", WAIT_FOR_END],
    Cmd: [],
    User: userAndGroup(WARDEN),
    WorkingDir: "/",
    Labels: { "cordon.role": "shelf" },
    HostConfig: { NetworkMode: "none", ReadonlyRootfs: true, Mounts: [volume(SHELF)], Tmpfs: { "/tmp": "" } },
  });
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  held.output.once("close", () => ended.abort()).resume();
  try {
    const { container } = held;
    function* members() {
      yield { path: "tasks", owner: TASK_USER };
      yield* workspace.members("workspace");
      for (const [index, mount] of mounts.entries()) yield* mount.members(`mount-${index}`);
    }
    await upload(container, SHELF, members());
    const place = (await container.inspect()).Mounts.find(({ Destination }) => Destination === SHELF)?.Source;
    if (!place) throw new Error("The engine does not say where it keeps a volume.");
    const shell = new Shell({ root: SHELF, env: {}, openLane: () => attach(container, laneArgv(), TASK_USER) });
    return { held, shell, place, lost: ended.signal };
  } catch (error) {
    await held.remove();
    throw error;
  }
}
