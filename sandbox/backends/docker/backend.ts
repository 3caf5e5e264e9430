// One container for each task. Nothing here names a path of this machine to the engine, so it may be anywhere.

import { UsageError } from "../../../core/util/errors.js";
import { OpenSandboxes } from "../../open.js";
import type { Backend, BackendOptions, Sandbox, SandboxPlan } from "../../sandbox.js";
import { connectDocker, engineMessage } from "./client.js";
import { containerOptions, type Engine } from "./container.js";
import { removeOrphans } from "./containers.js";
import { contentsOf } from "./contents.js";
import { checkImage, DEFAULT_IMAGE, type Image } from "./image.js";
import { Launcher } from "./launch.js";
import { sandboxIn } from "./sandbox.js";

const SLOW_MS = 10_000;

/** Throws `UsageError` if there is no engine or the image will not do. */
export async function openDocker({
  home,
  env,
  image: usual = DEFAULT_IMAGE,
  notify,
}: BackendOptions): Promise<Backend> {
  const docker = await connectDocker(env);
  const launcher = new Launcher(docker);
  const images = new Map<string, Promise<Image>>();
  const sandboxes = new OpenSandboxes();
  let closed = false;
  let mentioned = false;

  function imageNamed(name = usual): Promise<Image> {
    const image = images.get(name) ?? checkImage(docker, name, home, notify);
    images.set(name, image);
    image.catch(() => images.delete(name));
    return image;
  }

  const [engine] = await Promise.all([docker.info() as Promise<Engine>, imageNamed(), removeOrphans(docker)]);

  function mentionWait(): void {
    if (!mentioned)
      notify?.("Still sending files to Docker. `sandbox.carry` in cordon.yaml chooses which ignored folders go.");
    mentioned = true;
  }

  async function start(plan: SandboxPlan): Promise<Sandbox> {
    const image = await imageNamed(plan.image);
    if (plan.proxy && !image.relay) {
      throw new UsageError(
        `The image ${image.name} has neither Node nor Perl, and reaching a host needs one. Add one.`,
      );
    }
    const contents = contentsOf(plan, { home, native: image.native });
    const slow = plan.local?.carried.length ? setTimeout(mentionWait, SLOW_MS) : undefined;
    const held = await launcher
      .launch((mounts) => containerOptions(plan, image, engine, mounts), contents, image.id)
      .catch((error: unknown) => {
        // The image may have been removed since it was checked.
        images.delete(image.name);
        throw new Error(`Docker could not start a sandbox: ${engineMessage(error)}`, { cause: error });
      })
      .finally(() => clearTimeout(slow));
    return sandboxIn(held, plan, image, contents.added);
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
