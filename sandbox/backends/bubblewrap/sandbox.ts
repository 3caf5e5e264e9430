// Builds one task's sandbox.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { commandVariables } from "../../defaults.js";
import { type Sandbox, SandboxDied, type SandboxPlan, type Scanner } from "../../sandbox.js";
import { Folder } from "../../scan/folder.js";
import { UpperScanner } from "../../scan/upper.js";
import { Shell } from "../../shell/shell.js";
import { inShares } from "../../shell/words.js";
import { Cell } from "./cell.js";
import { type Layering, Layers } from "./layers.js";
import { type Layout, layOut } from "./layout.js";
import { type Machine, TOOLS } from "./machine.js";
import { attempt } from "./paths.js";
import { chooseRelay, PROXY_SOCKET, startRelay } from "./relay.js";
import { listenIn } from "./scratch.js";

export async function openSandbox(machine: Machine, layering: Layering, plan: SandboxPlan): Promise<Sandbox> {
  const folder = mkdtempSync(join(machine.scratch.folder, "task-"));
  const cleanups: (() => unknown)[] = [() => machine.scratch.discard(folder)];
  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= cleanups.reduceRight((before: Promise<unknown>, next) => before.then(next), Promise.resolve()).then();
    return closing;
  };

  try {
    const layers = new Layers(machine, folder, layering);
    const layout = await layOut(machine, layers, plan);
    const door = layers.folder("door", 0o300);
    const relay = plan.proxy && chooseRelay(machine.socat);
    if (plan.proxy) cleanups.push(await listenIn(door, PROXY_SOCKET, plan.proxy));
    const mounts = [...layout.mounts, ...(relay?.mounts ?? [])];
    const premount = layering === "premounted";
    const { cell, pid } = await Cell.start(machine, { mounts, door, premount, resources: plan.resources });
    cleanups.push(() => cell.stop());

    const env = { ...layout.variables, ...commandVariables(plan) };
    const shell = new Shell({ root: layout.root, env, openLane: () => cell.openLane(), relay: `${TOOLS}/cat` });
    cleanups.push(() => shell.close());
    const scanner =
      layering === "copy" ? await copyScanner(shell, plan, layout) : overlayScanner(shell, plan, layout, pid);

    await erase(shell, layout.hidden);
    await shell.put(plan.files);
    if (relay) await startRelay(shell, relay);
    return {
      root: layout.root,
      run: (command, options) => shell.run(command, options),
      start: (command, options) => shell.start(command, options),
      connect: (argv, options) => shell.connect(argv, options),
      read: (path, maxBytes) => shell.read(path, maxBytes),
      write: (path, content) => shell.write(path, content),
      put: (files) => shell.put(files),
      ripgrep: async () => machine.ripgrep,
      scanner,
      exportIgnored: async (into) => (await import("../../environment/export.js")).exportIgnored(shell, into),
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

async function copyScanner(shell: Shell, plan: SandboxPlan, layout: Layout): Promise<Scanner> {
  const { LaneScanner } = await import("../../scan/lane.js");
  return new LaneScanner(shell, plan.checkout, layout.carried);
}

function overlayScanner(shell: Shell, plan: SandboxPlan, { root, own, carried }: Layout, pid: number): Scanner {
  return new UpperScanner({
    checkout: plan.checkout,
    upper: own,
    skipped: new Set(carried),
    merged() {
      shell.assertAlive();
      return mergedView(pid, root);
    },
    async unlock(paths) {
      const chmods = inShares(
        "chmod u+rX",
        paths.map((path) => `./${path}`),
      );
      await shell.call(`${chmods.join("\n")}\n:`);
    },
  });
}

/** A task can rename the folders above its workspace, so each is opened in turn. */
function mergedView(pid: number, root: string): Folder {
  let folder = attempt(() => Folder.open(`/proc/${pid}/root`));
  for (const name of root.split("/").filter(Boolean)) {
    const above = folder;
    folder = attempt(() => above?.folder(name));
    above?.close();
  }
  if (!folder) throw new SandboxDied("The sandbox's workspace is gone.");
  return folder;
}

/** In an overlay, this leaves marks that cover the user's files. Those are never touched. */
async function erase(shell: Shell, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  const removals = inShares(
    "remove",
    paths.map((path) => `./${path}`),
  );
  const remove = `remove() { rm -rf "$@" 2>/dev/null || { chmod u+rwx "\${@%/*}"; chmod -R u+rwx "$@"; rm -rf "$@"; } 2>&1 || exit; }`;
  await shell.call([remove, ...removals].join("\n"));
}
