// Starts a task's container with its files in place.
import { posix } from "node:path";
import { addAbortSignal } from "node:stream";
import type Docker from "dockerode";
import { FIXED_HOME } from "../../defaults.js";
import { type Member, upload } from "./archive.js";
import { volume } from "./container.js";
import { type RunningContainer, startContainer } from "./containers.js";
import { type Contents, isLarge } from "./contents.js";
import { TASK_USER, TOP } from "./layout.js";
import { Shelves } from "./shelf.js";

type Describe = (mounts: Docker.MountSettings[]) => Docker.ContainerCreateOptions;

const HOME: Member = { path: posix.basename(FIXED_HOME), owner: TASK_USER };

export class Launcher {
  readonly #docker: Docker;
  readonly #shelves: Shelves;
  /** Not every engine can mount an overlay: a rootless one, for example. */
  #overlays: "untried" | "work" | "fail" = "untried";

  constructor(docker: Docker) {
    this.#docker = docker;
    this.#shelves = new Shelves(docker);
  }

  async launch(describe: Describe, contents: Contents, image: string): Promise<RunningContainer> {
    if (this.#overlays === "fail" || !isLarge(contents)) return this.#withCopy(describe, contents);
    try {
      const held = await this.#withOverlay(describe, contents, image);
      this.#overlays = "work";
      return held;
    } catch {
      // If this fails as well, the overlay was not the trouble.
      const held = await this.#withCopy(describe, contents);
      if (this.#overlays === "untried") this.#overlays = "fail";
      return held;
    }
  }

  close(): Promise<void> {
    return this.#shelves.close();
  }

  #withCopy(describe: Describe, { workspace, mounts }: Contents): Promise<RunningContainer> {
    function* members() {
      yield HOME;
      yield* workspace.members(posix.basename(workspace.target));
    }
    return this.#start(describe(mounts.map(({ target }) => volume(target))), async (container) => {
      await upload(container, TOP, members());
      for (const mount of mounts) await upload(container, mount.target, mount.members("."));
    });
  }

  async #withOverlay(describe: Describe, contents: Contents, image: string): Promise<RunningContainer> {
    const { mounts, lost, giveBack } = await this.#shelves.lend(contents, image);
    try {
      const held = await this.#start(describe(mounts), (container) => upload(container, TOP, [HOME]));
      addAbortSignal(lost, held.output);
      return { ...held, remove: () => held.remove().then(giveBack) };
    } catch (error) {
      await giveBack();
      throw error;
    }
  }

  async #start(options: Docker.ContainerCreateOptions, fill: (container: Docker.Container) => Promise<void>) {
    const held = await startContainer(this.#docker, options);
    const ready = new Promise((resolve) => held.output.once("data", resolve).once("close", resolve));
    try {
      await fill(held.container);
      if (held.output.destroyed || !(await ready)) throw new Error("its main process ended at once");
      return held;
    } catch (error) {
      await held.remove();
      throw error;
    }
  }
}
