// One container for each task. Nothing here names a path of this machine to the engine, so it may be anywhere.

import { realpathSync } from "node:fs";
import type Docker from "dockerode";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import { commandVariables, FIXED_ROOT, relayedPorts } from "../../defaults.js";
import type { Backend, BackendOptions, SandboxPlan } from "../../sandbox.js";
import { GitScanner } from "../../scan/git.js";
import { ShellPool } from "../../shell/shell.js";
import { ShellSandbox } from "../../shell/shell-sandbox.js";
import { watchDisk } from "../disk.js";
import { OpenSandboxes } from "../open-sandboxes.js";
import { upload, walk } from "./archive.js";
import { connectDocker, engineMessage, ensureImage } from "./client.js";
import { type Engine, execIn, type RunningContainer, removeOrphans } from "./containers.js";
import { contentsOf } from "./contents.js";
import { checkImage, DEFAULT_IMAGE, type Image } from "./image.js";
import { containerOptions, diskMeter, type EngineInfo, Launcher, type TaskContainer } from "./launch.js";
import { BIN, CORDON_VOLUME, ROOT_USER, SERVICE_USER } from "./layout.js";
import { relayArgv, SIDECAR_IMAGE, serveRelay, startSidecar } from "./relay.js";

const SLOW_MS = 10_000;

/** Throws `UsageError` if there is no engine or the image is unsuitable. */
export async function openDocker({
  home,
  env,
  image: defaultImage = DEFAULT_IMAGE,
  notify,
}: BackendOptions): Promise<Backend> {
  const docker = await connectDocker(env);
  const engine = { docker, home };
  const launcher = new Launcher(engine);
  const images = new Map<string, Promise<Image>>();
  const sandboxes = new OpenSandboxes();
  let sidecarImage: Promise<unknown> | undefined;
  let closed = false;
  let waitReported = false;

  function imageNamed(name = defaultImage): Promise<Image> {
    const image = images.get(name) ?? checkImage(engine, name, notify);
    images.set(name, image);
    image.catch(() => images.delete(name));
    return image;
  }

  const [info] = await Promise.all([docker.info() as Promise<EngineInfo>, imageNamed(), removeOrphans(engine)]);

  function reportWait(): void {
    if (!waitReported)
      notify?.("Still sending files to Docker. `sandbox.carry` in cordon.yaml chooses which ignored folders go.");
    waitReported = true;
  }

  async function ensureSidecarImage({ name }: Image): Promise<void> {
    sidecarImage ??= ensureImage(docker, SIDECAR_IMAGE, notify);
    await sidecarImage.catch((error: unknown) => {
      sidecarImage = undefined;
      throw new UsageError(
        `To reach a granted host or run an external engine, the image ${name} needs Perl, or else ${SIDECAR_IMAGE} beside it. ${messageOf(error)}`,
      );
    });
  }

  async function start(plan: SandboxPlan): Promise<ShellSandbox> {
    const image = await imageNamed(plan.image);
    if (relayedPorts(plan).length > 0 && image.relay !== "perl") await ensureSidecarImage(image);
    const contents = contentsOf(plan, { home, native: image.native });
    const slow = plan.local?.carried.length ? setTimeout(reportWait, SLOW_MS) : undefined;
    const running = await launcher
      .launch((mounts) => containerOptions(plan.resources, image, info, mounts), contents, image.id)
      .catch((error: unknown) => {
        // The image may have been removed since it was checked.
        images.delete(image.name);
        throw new Error(`Docker could not start a sandbox: ${engineMessage(error)}`, { cause: error });
      })
      .finally(() => clearTimeout(slow));
    return sandboxIn(
      engine,
      { ...running, remove: async () => launcher.discard(running) },
      plan,
      image,
      contents.added,
    );
  }

  return {
    name: "docker",
    imageId: async (name) => (await imageNamed(name)).id,
    async open(plan) {
      if (closed) throw new Error("The Docker backend is closed.");
      return sandboxes.add(start(plan));
    },
    async close() {
      closed = true;
      await sandboxes.close();
      await launcher.close();
    },
  };
}

/** Takes the container over: it is removed with the sandbox, or now if this fails. `added` is never checkpointed. */
async function sandboxIn(engine: Engine, running: TaskContainer, plan: SandboxPlan, image: Image, added: string[]) {
  const { container } = running;
  const shells = new ShellPool({
    root: FIXED_ROOT,
    env: commandVariables(plan),
    cat: `${BIN}/cat`,
    openShell: running.openShell,
  });
  const died = () => shells.close("The sandbox ended while it was in use.");
  if (running.stdio.destroyed) died();
  else running.stdio.once("close", died);
  const stopWatching = watchDisk(diskMeter(running), plan.resources, (why) => {
    shells.close(`The sandbox was ended, ${why}.`, why);
    running.stdio.destroy();
  });

  let sidecar: Promise<RunningContainer> | undefined;
  async function openRelay({ port, accept }: ReturnType<typeof relayedPorts>[number]): Promise<void> {
    if (image.relay !== "perl") sidecar ??= startSidecar(engine, container);
    const stream = await execIn((await sidecar)?.container ?? container, relayArgv(port), SERVICE_USER);
    await serveRelay(stream, accept);
    stream.once("close", died);
  }

  let ripgrep: Promise<string | undefined> | undefined;
  const sandbox = new ShellSandbox({
    shells,
    scanner: new GitScanner(shells, plan.checkout, added),
    ripgrep: () => (ripgrep ??= findRipgrep(container, image).catch(() => undefined)),
    async destroy() {
      stopWatching();
      await (await sidecar?.catch(() => undefined))?.remove();
      await running.remove();
    },
  });
  try {
    await Promise.all([nameAfter(container, plan.task), ...relayedPorts(plan).map(openRelay), sandbox.put(plan.files)]);
    return sandbox;
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}

/** For whoever reads `docker ps`. A label would not do, since a container may start before its task is known. */
const nameAfter = (container: Docker.Container, task: string): Promise<unknown> =>
  container.rename({ name: `cordon-${task.replace(/[^\w.-]/g, "_")}-${container.id.slice(0, 8)}` }).catch(() => {});

/** The image's own, or else ours, which is static and so runs in any image for this machine's OS and CPU. */
async function findRipgrep(container: Docker.Container, image: Image): Promise<string | undefined> {
  if (image.ripgrep || !image.native) return image.ripgrep;
  // This import throws on a platform for which the package has no program.
  const { rgPath } = await import("@vscode/ripgrep");
  await upload(container, CORDON_VOLUME, walk(realpathSync(rgPath), "rg", ROOT_USER));
  return `${CORDON_VOLUME}/rg`;
}
