// Opens one task's sandbox: its mounts, limits, bubblewrap process and scanner, and its way to the egress proxy.
import { mkdtempSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { basename, join } from "node:path";
import { attempt } from "../../../core/util/paths.js";
import { commandVariables, relayedPorts } from "../../defaults.js";
import { SandboxDied, type SandboxPlan, type Scanner } from "../../sandbox.js";
import { Folder } from "../../scan/folder.js";
import { GitScanner } from "../../scan/git.js";
import { OverlayScanner } from "../../scan/overlay.js";
import { ShellPool } from "../../shell/shell.js";
import { ShellSandbox } from "../../shell/shell-sandbox.js";
import { inBatches, words } from "../../shell/words.js";
import { DISK_USAGE, type DiskMeter, usageIn, watchDisk } from "../disk.js";
import { type Layering, Layers, type Layout, layOut } from "./layout.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, readOnly } from "./mounts.js";
import { BwrapProcess, CHANNELS } from "./process.js";
import { listenIn } from "./scratch.js";

/** Holds the worker's Node and its libraries, which some builds, such as conda's, look for beside the program. */
const NODE = "/run/cordon/node";

export async function openSandbox(machine: Machine, layering: Layering, plan: SandboxPlan): Promise<ShellSandbox> {
  const folder = mkdtempSync(join(machine.scratch.folder, "task-"));
  const cleanups: (() => unknown)[] = [() => machine.scratch.discard(folder)];
  const destroy = async () => {
    for (const cleanup of cleanups.toReversed()) await cleanup();
  };

  try {
    const layers = new Layers(machine, folder, layering);
    const layout = await layOut(machine, layers, plan);
    const channels = layers.folder("channels", 0o300);
    const ports = relayedPorts(plan);
    const relay = ports.length > 0 ? await chooseRelay(machine) : undefined;
    for (const { port, accept } of ports) cleanups.push(await listenIn(channels, String(port), accept));
    const mounts = [...layout.mounts, ...(relay?.mounts ?? [])];
    const premount = layering === "premounted";
    const { resources } = plan;
    const cgroup = machine.cgroups?.create(resources);
    cleanups.push(() => cgroup?.remove());
    const bwrap = await BwrapProcess.start(machine, { folder, mounts, channels, premount, resources, cgroup });
    cleanups.push(() => bwrap.stop());

    const env = { ...layout.variables, ...commandVariables(plan) };
    const shells = new ShellPool({ root: layout.root, env, cat: `${TOOLS}/cat`, openShell: () => bwrap.openShell() });
    cleanups.push(() => shells.close());
    const end = (why: string) => {
      shells.close(`The sandbox was ended, ${why}.`, why);
      void bwrap.stop();
    };
    cleanups.push(watchDisk(diskMeter(machine, folder), resources, end));
    const scanner =
      layering === "copy"
        ? new GitScanner(shells, plan.checkout, layout.carried)
        : overlayScanner(shells, plan, layout, bwrap.pid);
    const sandbox = new ShellSandbox({ shells, scanner, ripgrep: async () => machine.ripgrep, destroy });

    await removeHidden(shells, layout.hidden);
    await sandbox.put(plan.files);
    if (relay) for (const { port } of ports) await startRelay(shells, relay, port);
    return sandbox;
  } catch (error) {
    await destroy();
    throw error;
  }
}

const diskMeter = (machine: Machine, folder: string): DiskMeter => ({
  free: () => statfs(folder).then(({ bfree, bsize }) => bfree * bsize),
  used: () => machine.run("sh", "-c", DISK_USAGE, "sh", folder).then(usageIn),
});

/** Keeps a name that starts with a dash from being read as an option. */
const asOperand = (path: string) => `./${path}`;

function overlayScanner(
  shells: ShellPool,
  plan: SandboxPlan,
  { root, writeFolder, carried }: Layout,
  pid: number,
): Scanner {
  return new OverlayScanner({
    checkout: plan.checkout,
    upper: writeFolder,
    skipped: new Set(carried),
    merged() {
      shells.assertAlive();
      return mergedView(pid, root);
    },
    async unlock(paths) {
      const chmods = inBatches("chmod u+rX", paths.map(asOperand));
      await shells.inWorkspace(`${chmods.join("\n")}\n:`);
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

/** In an overlay, this only adds whiteouts. The user's own files are never touched. */
async function removeHidden(shells: ShellPool, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  const removals = inBatches("remove", paths.map(asOperand));
  const remove = `remove() { rm -rf "$@" 2>/dev/null || { chmod u+rwx "\${@%/*}"; chmod -R u+rwx "$@"; rm -rf "$@"; } 2>&1 || exit; }`;
  await shells.inWorkspace([remove, ...removals].join("\n"));
}

const NODE_RELAY = `const net = require("net"), port = process.argv[1];
net.createServer({ allowHalfOpen: true }, (client) => {
  const proxy = net.connect({ path: "${CHANNELS}/" + port, allowHalfOpen: true });
  client.on("error", () => proxy.destroy()).pipe(proxy).on("error", () => client.destroy()).pipe(client);
}).listen(Number(port), "127.0.0.1");`;

/** The program that listens on a port of the sandbox and passes each connection to a Unix socket of the worker's. */
interface Relay {
  argv(port: number): string[];
  /** Assignments that go before the command. */
  variables: string;
  mounts: Mount[];
}

/** socat takes a thirtieth of Node's memory, but Node is sure to be there. */
async function chooseRelay(machine: Machine): Promise<Relay> {
  const { socat } = machine;
  if (!socat) {
    const libraries = (await machine.nodeLibraries()).map((file) => readOnly(file, `${NODE}/${basename(file)}`));
    return {
      argv: (port) => [`${NODE}/node`, "-e", NODE_RELAY, String(port)],
      variables: `LD_LIBRARY_PATH=${NODE}`,
      mounts: [readOnly(process.execPath, `${NODE}/node`), ...libraries],
    };
  }
  const listen = (port: number) => `TCP4-LISTEN:${port},bind=127.0.0.1,fork,backlog=512`;
  const argv = (port: number) => [socat, "-t", "600", listen(port), `UNIX-CONNECT:${CHANNELS}/${port}`];
  return { argv, variables: "", mounts: [] };
}

/** Resolves once the port listens. The relay runs under another name, so that `pkill node` does not kill it. */
async function startRelay(shells: ShellPool, { argv, variables }: Relay, port: number): Promise<void> {
  await shells.inWorkspace(`cd /; (${variables} exec -a cordon-proxy ${words(argv(port))}) </dev/null >/dev/null 2>&1 99>&- &
until [[ $(</proc/net/tcp) == *:${port.toString(16).toUpperCase().padStart(4, "0")}* ]]; do
  kill -0 "$!" || { echo "The relay for port ${port} did not start."; exit 1; }
  sleep 0.002
done`);
}
