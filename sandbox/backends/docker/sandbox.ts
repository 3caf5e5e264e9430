// A running container as a sandbox.
import { realpathSync } from "node:fs";
import { commandVariables, FIXED_ROOT, PROXY_PORT } from "../../defaults.js";
import { exportIgnored } from "../../environment/export.js";
import type { Sandbox, SandboxPlan } from "../../sandbox.js";
import { LaneScanner } from "../../scan/lane.js";
import { laneArgv } from "../../shell/scripts.js";
import { Shell } from "../../shell/shell.js";
import { upload, walk } from "./archive.js";
import type { RunningContainer } from "./containers.js";
import { attach } from "./exec.js";
import type { Image } from "./image.js";
import { BIN, ROOT_USER, TASK_USER, TOP, WARDEN } from "./layout.js";
import { serveRelay } from "./relay.js";
import { relayArgv } from "./relay-programs.js";

/** Takes the container over: it is removed with the sandbox, or now if this fails. `added` is never checkpointed. */
export async function sandboxIn(
  held: RunningContainer,
  plan: SandboxPlan,
  image: Image,
  added: string[],
): Promise<Sandbox> {
  const { container } = held;
  const shell = new Shell({
    root: FIXED_ROOT,
    env: commandVariables(plan),
    openLane: () => attach(container, laneArgv(`${BIN}/bash`), TASK_USER),
    relay: `${BIN}/cat`,
  });

  const died = () => shell.close("The sandbox ended while it was in use.");
  if (held.output.destroyed) died();
  else held.output.once("close", died);

  async function openRelay(): Promise<void> {
    if (!plan.proxy || !image.relay) return;
    const stream = await attach(container, relayArgv(image.relay, PROXY_PORT), WARDEN);
    await serveRelay(stream, plan.proxy);
    stream.once("close", died);
  }

  /** Ours is a static program, so it runs in any image for this machine's OS and CPU. */
  async function findRipgrep(): Promise<string | undefined> {
    if (image.ripgrep || !image.native) return image.ripgrep;
    const ours = await import("@vscode/ripgrep").catch(() => undefined);
    if (ours) await upload(container, TOP, walk(realpathSync(ours.rgPath), "rg", ROOT_USER));
    return ours && `${TOP}/rg`;
  }

  let ripgrep: Promise<string | undefined> | undefined;
  let closing: Promise<void> | undefined;
  const sandbox: Sandbox = {
    root: FIXED_ROOT,
    run: shell.run.bind(shell),
    start: shell.start.bind(shell),
    connect: shell.connect.bind(shell),
    read: shell.read.bind(shell),
    write: shell.write.bind(shell),
    put: shell.put.bind(shell),
    scanner: new LaneScanner(shell, plan.checkout, added),
    ripgrep: () => (ripgrep ??= findRipgrep().catch(() => undefined)),
    exportIgnored: (into) => exportIgnored(shell, into),
    close() {
      shell.close();
      closing ??= held.remove();
      return closing;
    },
  };

  try {
    await Promise.all([openRelay(), shell.put(plan.files)]);
    return sandbox;
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}
