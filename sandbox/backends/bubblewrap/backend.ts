// The bubblewrap backend: tries each way of layering with a real command, and keeps the best that works.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Checkout } from "../../../core/git/checkout.js";
import { entryOf } from "../../../core/protocol/checkpoint.js";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import { attempt } from "../../../core/util/paths.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { type Backend, type BackendOptions, type Sandbox, SandboxDied, type SandboxPlan } from "../../sandbox.js";
import { OpenSandboxes } from "../open-sandboxes.js";
import { Cgroups, type Controller } from "./cgroups.js";
import type { Layering } from "./layout.js";
import { Machine } from "./machine.js";
import { openSandbox } from "./open.js";
import { Scratch } from "./scratch.js";

interface BubblewrapOptions extends BackendOptions {
  /** The layerings to try, best first. */
  layerings?: Layering[];
}

export async function openBubblewrap(options: BubblewrapOptions): Promise<Bubblewrap> {
  const { home, env, layerings = ["overlay", "premounted", "copy"] } = options;
  if (process.platform !== "linux") throw new UsageError("bubblewrap runs only on Linux.");
  const bwrap = findProgram("bwrap", searchPath(env));
  if (!bwrap) throw new UsageError("bubblewrap is not installed: run `cordon doctor --fix`.");
  const [scratch, cgroups] = await Promise.all([Scratch.create(home), Cgroups.open(env)]);
  let machine: Machine | undefined;
  try {
    machine = new Machine(bwrap, scratch, options, cgroups);
    const [layering] = await Promise.all([
      firstThatWorks(machine, layerings),
      machine.addRipgrep(),
      machine.copyDevices(),
    ]);
    return new Bubblewrap(machine, layering);
  } catch (error) {
    await (machine ?? scratch).close();
    throw error;
  }
}

export class Bubblewrap implements Backend {
  readonly name = "bubblewrap";
  readonly layering: Layering;
  /** Those of each sandbox's cgroup. None where no cgroup is delegated. */
  readonly controllers: readonly Controller[];
  readonly #machine: Machine;
  readonly #open = new OpenSandboxes();
  #closing?: Promise<void>;

  constructor(machine: Machine, layering: Layering) {
    this.#machine = machine;
    this.layering = layering;
    this.controllers = machine.cgroups?.controllers ?? [];
  }

  async open(plan: SandboxPlan): Promise<Sandbox> {
    if (this.#closing) throw new SandboxDied("The worker is closing.");
    const opening = openSandbox(this.#machine, this.layering, plan).catch((error: unknown) => {
      // Some folders cannot lie under an overlay, such as one with a mount inside it.
      const overlayFailed =
        this.layering !== "copy" && error instanceof SandboxDied && /overlay|mount:/.test(error.message);
      if (!overlayFailed) throw error;
      return openSandbox(this.#machine, "copy", plan);
    });
    return this.#open.add(opening);
  }

  close(): Promise<void> {
    this.#closing ??= this.#open.close().then(() => this.#machine.close());
    return this.#closing;
  }
}

async function firstThatWorks(machine: Machine, layerings: Layering[]): Promise<Layering> {
  const checkout = probeCheckout(join(machine.scratch.folder, "trial"));
  let failure: unknown;
  for (const layering of layerings) {
    try {
      await probe(machine, layering, checkout);
      return layering;
    } catch (error) {
      failure = error;
    }
  }
  const reason = messageOf(failure).replace(/\.$/, "");
  throw new UsageError(`bubblewrap cannot start (${reason}): ${cureFor(reason, machine.bwrap)}.`);
}

/** Removes and recreates a folder, which is what fails in an overlay on an unsuitable file system. */
async function probe(machine: Machine, layering: Layering, checkout: Checkout): Promise<void> {
  const plan = { run: "trial", task: "trial", checkout, files: [], hide: [], prepared: {}, env: {}, resources: {} };
  const sandbox = await openSandbox(machine, layering, plan);
  try {
    const { output } = await sandbox.run("rm -r folder && mkdir folder", { timeoutMs: 60_000 });
    const seen = await sandbox.scanner.scan({ entry: checkout.entry, changed: [] });
    if (seen.length !== 1) throw new Error(output.trim() || "a test change was not detected");
  } finally {
    // Start-up need not wait for this.
    void sandbox.close();
  }
}

function probeCheckout(folder: string): Checkout {
  const content = Buffer.from("trial\n");
  mkdirSync(join(folder, "folder"), { recursive: true });
  writeFileSync(join(folder, "folder/file"), content);
  return {
    key: "trial",
    folder,
    exclude: "",
    entry: (path) => (path === "folder/file" ? entryOf("100644", content) : null),
    list: (path) => ({ "": ["folder"], folder: ["file"] })[path],
    content: () => content,
    isIntact: () => true,
    isWhole: async () => true,
    release() {},
  };
}

const kernelSetting = (name: string) => attempt(() => readFileSync(`/proc/sys/${name}`, "utf8").trim());

/** What to do when bubblewrap is installed and cannot start. */
export function cureFor(reason: string, bwrap: string, setting = kernelSetting): string {
  if (/execvp.*Permission denied/.test(reason)) return "set CORDON_HOME to a folder that is not mounted noexec";
  if (setting("kernel/apparmor_restrict_unprivileged_userns") === "1") {
    const profile = `abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }`;
    const install = `echo '${profile}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`;
    return `AppArmor restricts it, so allow it with \`${install}\``;
  }
  if (setting("kernel/unprivileged_userns_clone") === "0")
    return "run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  if (setting("user/max_user_namespaces") === "0") return "run `sudo sysctl user.max_user_namespaces=15000`";
  return "it needs user namespaces, and in a container `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";
}
