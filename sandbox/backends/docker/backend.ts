// One container for each task. Nothing here names a path of this machine to the engine, so it may be anywhere.

import { realpathSync } from "node:fs";
import type Docker from "dockerode";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import { commandVariables, FIXED_ROOT, relayedPorts } from "../../defaults.js";
import type { Backend, BackendOptions, SandboxPlan } from "../../sandbox.js";
import { GitScanner } from "../../scan/git.js";
import { shellArgv } from "../../shell/protocol.js";
import { ShellPool } from "../../shell/shell.js";
import { ShellSandbox } from "../../shell/shell-sandbox.js";
import { OpenSandboxes } from "../open-sandboxes.js";
import { upload, walk } from "./archive.js";
import { connectDocker, engineMessage, ensureImage } from "./client.js";
import { execIn, type RunningContainer, removeOrphans } from "./containers.js";
import { contentsOf } from "./contents.js";
import { checkImage, DEFAULT_IMAGE, type Image } from "./image.js";
import { containerOptions, type EngineInfo, Launcher } from "./launch.js";
import { BIN, CORDON_VOLUME, ROOT_USER, SERVICE_USER, TASK_USER } from "./layout.js";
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
  const launcher = new Launcher(docker);
  const images = new Map<string, Promise<Image>>();
  const sandboxes = new OpenSandboxes();
  let sidecarImage: Promise<unknown> | undefined;
  let closed = false;
  let waitReported = false;

  function imageNamed(name = defaultImage): Promise<Image> {
    const image = images.get(name) ?? checkImage(docker, name, home, notify);
    images.set(name, image);
    image.catch(() => images.delete(name));
    return image;
  }

  const [engine] = await Promise.all([docker.info() as Promise<EngineInfo>, imageNamed(), removeOrphans(docker)]);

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
        `To reach a granted host, the image ${name} needs Perl, or else ${SIDECAR_IMAGE} beside it. ${messageOf(error)}`,
      );
    });
  }

  async function start(plan: SandboxPlan): Promise<ShellSandbox> {
    const image = await imageNamed(plan.image);
    if (relayedPorts(plan).length > 0 && image.relay !== "perl") await ensureSidecarImage(image);
    const contents = contentsOf(plan, { home, native: image.native });
    const slow = plan.local?.carried.length ? setTimeout(reportWait, SLOW_MS) : undefined;
    const running = await launcher
      .launch((mounts) => containerOptions(plan, image, engine, mounts), contents, image.id)
      .catch((error: unknown) => {
        // The image may have been removed since it was checked.
        images.delete(image.name);
        throw new Error(`Docker could not start a sandbox: ${engineMessage(error)}`, { cause: error });
      })
      .finally(() => clearTimeout(slow));
    return sandboxIn(docker, running, plan, image, contents.added);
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
async function sandboxIn(docker: Docker, running: RunningContainer, plan: SandboxPlan, image: Image, added: string[]) {
  const { container } = running;
  const shells = new ShellPool({
    root: FIXED_ROOT,
    env: commandVariables(plan),
    cat: `${BIN}/cat`,
    openShell: () => execIn(container, shellArgv(`${BIN}/bash`), TASK_USER),
  });
  const died = () => shells.close("The sandbox ended while it was in use.");
  if (running.output.destroyed) died();
  else running.output.once("close", died);

  let sidecar: Promise<RunningContainer> | undefined;
  async function openRelay({ port, accept }: ReturnType<typeof relayedPorts>[number]): Promise<void> {
    if (image.relay !== "perl") sidecar ??= startSidecar(docker, container);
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
      await (await sidecar?.catch(() => undefined))?.remove();
      await running.remove();
    },
  });
  try {
    await Promise.all([...relayedPorts(plan).map(openRelay), sandbox.put(plan.files)]);
    return sandbox;
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}

/** The image's own, or else ours, which is static and so runs in any image for this machine's OS and CPU. */
async function findRipgrep(container: Docker.Container, image: Image): Promise<string | undefined> {
  if (image.ripgrep || !image.native) return image.ripgrep;
  // This import throws on a platform for which the package has no program.
  const { rgPath } = await import("@vscode/ripgrep");
  await upload(container, CORDON_VOLUME, walk(realpathSync(rgPath), "rg", ROOT_USER));
  return `${CORDON_VOLUME}/rg`;
}
