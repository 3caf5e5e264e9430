// Starts a task's container: its user, limits, volumes and main process, and its files by copy or by overlay.

import { posix } from "node:path";
import { addAbortSignal } from "node:stream";
import type Docker from "dockerode";
import { DEFAULT_RESOURCES, FIXED_HOME } from "../../defaults.js";
import type { SandboxPlan } from "../../sandbox.js";
import { type Member, upload } from "./archive.js";
import { type RunningContainer, startContainer, volume, WAIT_FOR_END } from "./containers.js";
import { type Contents, isLarge } from "./contents.js";
import type { Image } from "./image.js";
import { BIN, CORDON_VOLUME, SERVICE_USER, TASK_USER, TMPFS, userAndGroup } from "./layout.js";
import { SharedVolumes } from "./shared-volumes.js";

const MB = 1024 * 1024;
/** The engine refuses less than 6 MB, and the shells need some. */
const LEAST_MEMORY_MB = 32;

/** It prints a line once the shells' programs are in place. As process 1, bash also reaps the task's orphaned processes. */
const MAIN = `mkdir -m 755 ${BIN} && cp "$BASH" ${BIN}/bash && cp "$(type -P cat)" ${BIN}/cat && chmod 111 ${BIN}/* && echo || exit
${WAIT_FOR_END}`;

/** Official images point these at folders that are read-only here. */
const WRITABLE = { CARGO_HOME: `${FIXED_HOME}/.cargo`, GOPATH: `${FIXED_HOME}/go` };

export interface EngineInfo {
  NCPU: number;
  CpuCfsQuota: boolean;
}

/** `startContainer` adds the rest: no capabilities, no new privileges, and removal at the end. */
export function containerOptions(
  { run, task, resources }: Pick<SandboxPlan, "run" | "task" | "resources">,
  image: Image,
  engine: EngineInfo,
  mounts: Docker.MountSettings[],
): Docker.ContainerCreateOptions {
  const { memoryMb = DEFAULT_RESOURCES.memoryMb, processes = DEFAULT_RESOURCES.processes } = resources;
  const memory = Math.round(Math.max(memoryMb, LEAST_MEMORY_MB) * MB);
  const cpus = Math.max(0.01, Math.min(resources.cpus ?? engine.NCPU, engine.NCPU));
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
    Labels: { "cordon.role": "task", "cordon.run": run, "cordon.task": task },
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

type ContainerOptions = (mounts: Docker.MountSettings[]) => Docker.ContainerCreateOptions;

const HOME: Member = { path: posix.basename(FIXED_HOME), owner: TASK_USER };

export class Launcher {
  readonly #docker: Docker;
  readonly #shared: SharedVolumes;
  /** Not every engine can mount an overlay: a rootless one, for example. */
  #overlays: "untried" | "work" | "fail" = "untried";

  constructor(docker: Docker) {
    this.#docker = docker;
    this.#shared = new SharedVolumes(docker);
  }

  async launch(optionsWith: ContainerOptions, contents: Contents, image: string): Promise<RunningContainer> {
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

  close(): Promise<void> {
    return this.#shared.close();
  }

  #withCopy(optionsWith: ContainerOptions, { workspace, mounts }: Contents): Promise<RunningContainer> {
    function* members() {
      yield HOME;
      yield* workspace.members(posix.basename(workspace.target));
    }
    return this.#start(optionsWith(mounts.map(({ target }) => volume(target))), async (container) => {
      await upload(container, CORDON_VOLUME, members());
      for (const mount of mounts) await upload(container, mount.target, mount.members("."));
    });
  }

  async #withOverlay(optionsWith: ContainerOptions, contents: Contents, image: string): Promise<RunningContainer> {
    const { mounts, lost, release } = await this.#shared.overlay(contents, image);
    try {
      const running = await this.#start(optionsWith(mounts), (container) => upload(container, CORDON_VOLUME, [HOME]));
      addAbortSignal(lost, running.output);
      return { ...running, remove: () => running.remove().then(release) };
    } catch (error) {
      await release();
      throw error;
    }
  }

  async #start(options: Docker.ContainerCreateOptions, fill: (container: Docker.Container) => Promise<void>) {
    const running = await startContainer(this.#docker, options);
    const ready = new Promise((resolve) => running.output.once("data", resolve).once("close", resolve));
    try {
      await fill(running.container);
      if (running.output.destroyed || !(await ready)) throw new Error("its main process ended at once");
      return running;
    } catch (error) {
      await running.remove();
      throw error;
    }
  }
}
