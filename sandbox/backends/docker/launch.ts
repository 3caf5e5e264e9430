// Starts a task's container: its user, limits, volumes and main process, and its files by copy or by overlay.

import { once } from "node:events";
import { posix } from "node:path";
import { addAbortSignal, type Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import type { Resources } from "../../../core/protocol/config.js";
import { DEFAULT_RESOURCES, FIXED_HOME, LEAST_CPUS, MB, memoryBytes } from "../../defaults.js";
import { shellArgv } from "../../shell/protocol.js";
import { DISK_USAGE, type DiskMeter, usageIn } from "../disk.js";
import { type Member, upload } from "./archive.js";
import { type Engine, execIn, type RunningContainer, SILENCE_SECONDS, startContainer, volume } from "./containers.js";
import { type Contents, isLarge } from "./contents.js";
import type { Image } from "./image.js";
import { BIN, CORDON_VOLUME, SERVICE_USER, TASK_USER, TMPFS, userAndGroup } from "./layout.js";
import { SharedVolumes } from "./shared-volumes.js";
import { Spares } from "./spares.js";

/**
 * It prints a line once the shells' programs are in place. Then it answers each line that is not empty with the free
 * blocks of the engine's disk and their size, and otherwise is `WAIT_FOR_END`. As process 1, bash also reaps orphans.
 */
const MAIN = `mkdir -m 755 ${BIN} && cp "$BASH" ${BIN}/bash && cp "$(type -P cat)" ${BIN}/cat && chmod 111 ${BIN}/* && echo || exit
while read -r -t ${SILENCE_SECONDS} asked; do [[ ! $asked ]] || stat -f -c '%f %S' /tmp || echo; done`;

/** Official images point these at folders that are read-only here. */
const WRITABLE = { CARGO_HOME: `${FIXED_HOME}/.cargo`, GOPATH: `${FIXED_HOME}/go` };

export interface EngineInfo {
  NCPU: number;
  CpuCfsQuota: boolean;
}

/** `startContainer` adds the rest: no capabilities, no new privileges, and removal at the end. */
export function containerOptions(
  resources: Resources,
  image: Image,
  engine: EngineInfo,
  mounts: Docker.MountSettings[],
): Docker.ContainerCreateOptions {
  const { processes = DEFAULT_RESOURCES.processes } = resources;
  const memory = memoryBytes(resources);
  const cpus = Math.max(LEAST_CPUS, Math.min(resources.cpus ?? engine.NCPU, engine.NCPU));
  const moved = Object.entries(WRITABLE).filter(([name]) => name in image.env);
  return {
    Image: image.id,
    Entrypoint: ["bash", "-c", MAIN],
    Cmd: [],
    User: userAndGroup(SERVICE_USER),
    WorkingDir: "/",
    // The one name that resolves without a network.
    Hostname: "localhost",
    Env: [["HOME", FIXED_HOME], ...moved].map((pair) => pair.join("=")),
    Labels: { "cordon.role": "task" },
    HostConfig: {
      NetworkMode: "none",
      IpcMode: "private",
      ReadonlyRootfs: true,
      // The volume at /tmp takes its mode from the image's.
      Mounts: [volume(CORDON_VOLUME), { Type: "volume", Source: "", Target: "/tmp" }, ...mounts],
      Tmpfs: { [TMPFS]: "exec,size=32m,mode=1777" },
      ShmSize: 512 * MB,
      Memory: memory,
      MemorySwap: memory,
      PidsLimit: processes,
      ...(engine.CpuCfsQuota && { NanoCpus: Math.round(cpus * 1e9) }),
    },
  };
}

export interface TaskContainer extends RunningContainer {
  /** The first is already on its way when the container is handed out. */
  openShell(): Promise<Duplex>;
  /** The bytes that the task has written to its overlay, where the workspace is one. */
  overlayUsed?(): Promise<number>;
}

export function diskMeter({ container, stdio, overlayUsed }: TaskContainer): DiskMeter {
  return {
    async free() {
      stdio.write("free\n");
      const [answer] = await once(stdio, "data");
      const [, blocks, size] = /^(\d+) (\d+)$/m.exec(String(answer)) ?? [];
      if (!blocks) throw new Error("stat did not say how much space is free.");
      return Number(blocks) * Number(size);
    },
    async used() {
      const du = await execIn(container, ["bash", "-c", DISK_USAGE, "bash", CORDON_VOLUME, "/tmp"], TASK_USER);
      return usageIn(await text(du)) + ((await overlayUsed?.()) ?? 0);
    },
  };
}

type ContainerOptions = (mounts: Docker.MountSettings[]) => Docker.ContainerCreateOptions;

const HOME: Member = { path: posix.basename(FIXED_HOME), owner: TASK_USER };

export class Launcher {
  readonly #engine: Engine;
  readonly #shared: SharedVolumes;
  readonly #spares = new Spares<TaskContainer>();
  readonly #removals = new Set<Promise<void>>();
  /** Not every engine can mount an overlay: a rootless one, for example. */
  #overlays: "untried" | "work" | "fail" = "untried";

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#shared = new SharedVolumes(engine);
  }

  async launch(optionsWith: ContainerOptions, contents: Contents, image: string): Promise<TaskContainer> {
    if (this.#overlays === "fail" || !isLarge(contents)) return this.#withCopy(optionsWith, contents);
    try {
      const running = await this.#withOverlay(optionsWith, contents, image);
      this.#overlays = "work";
      return running;
    } catch {
      // If this fails as well, the overlay was not the cause.
      const running = await this.#withCopy(optionsWith, contents);
      if (this.#overlays === "untried") this.#overlays = "fail";
      return running;
    }
  }

  /** Ends a container. No task waits while the engine removes it. */
  discard(running: RunningContainer): void {
    const removal = running.remove().finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }

  async close(): Promise<void> {
    await Promise.all([this.#spares.close(), ...this.#removals]);
    await this.#shared.close();
  }

  async #withCopy(optionsWith: ContainerOptions, { workspace, mounts }: Contents): Promise<TaskContainer> {
    function* members() {
      yield HOME;
      yield* workspace.members(posix.basename(workspace.target));
    }
    const options = optionsWith(mounts.map(({ target }) => volume(target)));
    const running = await this.#spares.take(JSON.stringify(options), () => this.#start(options));
    try {
      await upload(running.container, CORDON_VOLUME, members());
      for (const mount of mounts) await upload(running.container, mount.target, mount.members("."));
      return running;
    } catch (error) {
      await running.remove();
      throw error;
    }
  }

  #withOverlay(optionsWith: ContainerOptions, contents: Contents, image: string): Promise<TaskContainer> {
    return this.#spares.take(JSON.stringify([optionsWith([]), contents.key]), async () => {
      const { mounts, lost, used, release } = await this.#shared.overlay(contents, image);
      let running: TaskContainer | undefined;
      const remove = async () => {
        await running?.remove();
        await release();
      };
      try {
        running = await this.#start(optionsWith(mounts));
        await upload(running.container, CORDON_VOLUME, [HOME]);
        addAbortSignal(lost, running.stdio);
        return { ...running, overlayUsed: used, remove };
      } catch (error) {
        await remove();
        throw error;
      }
    });
  }

  async #start(options: Docker.ContainerCreateOptions): Promise<TaskContainer> {
    const running = await startContainer(this.#engine, options);
    const { container, stdio } = running;
    if (stdio.destroyed || !(await new Promise((ready) => stdio.once("data", ready).once("close", ready)))) {
      await running.remove();
      throw new Error("its main process ended at once");
    }
    const startShell = () => execIn(container, shellArgv(`${BIN}/bash`), TASK_USER);
    const started = [startShell()];
    started[0]?.catch(() => {});
    return { ...running, openShell: () => started.pop() ?? startShell() };
  }
}
