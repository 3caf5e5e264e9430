// Runs `setup` in a sandbox of its own, and keeps the ignored files that it leaves for the tasks that follow.

import { reachedBy } from "../../core/policy/access.js";
import { masker, SHORTEST_SECRET } from "../../core/policy/mask.js";
import type { Checkpoint, ReadEntry } from "../../core/protocol/checkpoint.js";
import type { Setup } from "../../core/protocol/config.js";
import { shellWord } from "../../core/protocol/names.js";
import { unlessAborted } from "../../core/util/abort.js";
import { oneLine, plain } from "../../core/util/text.js";
import type { Sandbox } from "../sandbox.js";
import { type Backend, type CommandResult, type SandboxPlan, SetupFailed } from "../sandbox.js";
import { Workspace } from "../workspace.js";
import { entryFolder, lookUp, pruneSetups, save, setupKey } from "./cache.js";

const TIMEOUT_MINUTES = 30;
const TAIL_CHARACTERS = 4000;

interface PrepareOptions {
  backend: Backend;
  home: string;
  setup: Setup;
  /** The plan of the task that needs the result. Its `proxy` and `ports` are not used. */
  plan: Omit<SandboxPlan, "files" | "prepared">;
  /** The files to run on. */
  checkpoint: Checkpoint;
  read: ReadEntry;
  /** Serves the hosts of `setup.network`. */
  proxy?: SandboxPlan["proxy"];
  ports?: SandboxPlan["ports"];
  signal?: AbortSignal;
}

const running = new Map<string, Promise<void>>();

/** The value of `SandboxPlan.prepared`. Throws `SetupFailed`, which is never cached. */
export async function prepare(options: PrepareOptions): Promise<Record<string, string>> {
  const { backend, home, setup, plan, checkpoint, signal } = options;
  const system = (await backend.imageId?.(plan.image)) ?? `${process.arch} ${process.version}`;
  const folder = entryFolder(home, setupKey(setup, `${backend.name} ${system}`, plan, checkpoint));

  let prepared = lookUp(folder);
  while (!prepared) {
    signal?.throwIfAborted();
    const other = running.get(folder);
    if (other) await waitForOther(other, signal);
    else {
      const own = build(folder, options).finally(() => running.delete(folder));
      running.set(folder, own);
      await own;
    }
    prepared = lookUp(folder);
    if (!prepared && !other) throw new Error(`What setup made cannot be read back from ${folder}.`);
  }
  return prepared;
}

/** Waits for another task's attempt. Only a failure of `setup` itself is shared: after any other, the caller retries. */
function waitForOther(attempt: Promise<void>, signal?: AbortSignal): Promise<void> {
  const ended = attempt.catch((error: unknown) => {
    if (error instanceof SetupFailed) throw error;
  });
  return signal ? unlessAborted(ended, signal) : ended;
}

async function build(folder: string, options: PrepareOptions): Promise<void> {
  const { backend, home, setup, plan, checkpoint, read, proxy, ports, signal } = options;
  const own = {
    ...plan,
    task: `${plan.task}-setup`,
    local: plan.local && { checkout: plan.local.checkout, mounts: plan.local.mounts, carried: [] },
    prepared: {},
    reaches: reachedBy([{ kind: "run", from: "setup.network", network: setup.network }]),
    proxy: setup.network.length > 0 ? proxy : undefined,
    ports,
  };
  const workspace = await Workspace.open(backend, own, checkpoint, read, signal);
  const { sandbox } = workspace;
  try {
    const result = await sandbox.run(setup.run, { timeoutMs: TIMEOUT_MINUTES * 60_000, signal });
    signal?.throwIfAborted();
    await workspace.checkWholeCheckout();
    if (result.exit !== 0) throw setupFailure(setup.run, { ...result, output: masker(plan.env)(result.output) });
    await checkNotKept(sandbox, setup, signal);
    await save(folder, (into) => sandbox.exportIgnored(into));
  } finally {
    await sandbox.close();
  }
  await pruneSetups(home);
}

/** Tasks get the files that `setup` leaves, so none may hold a value that only `setup` is given. */
async function checkNotKept(sandbox: Sandbox, { env = [] }: Setup, signal?: AbortSignal): Promise<void> {
  for (const name of env.map(shellWord)) {
    const search = `value=$(printenv ${name}); ((\${#value} >= ${SHORTEST_SECRET})) && grep -rlF -e "$value" . | head -n 1`;
    const { output } = await sandbox.run(search, { timeoutMs: TIMEOUT_MINUTES * 60_000, signal, separateStderr: true });
    if (!output) continue;
    throw new SetupFailed(
      `The setup command left the value of ${name} in ${oneLine(output.slice(2))}, where tasks could read it. Have it write that file outside the workspace, or remove it at its end.`,
    );
  }
}

function setupFailure(command: string, { exit, timedOut, output }: CommandResult): SetupFailed {
  const tail = plain(output.slice(-TAIL_CHARACTERS)).trim();
  const how = timedOut ? `was stopped after ${TIMEOUT_MINUTES} minutes` : `exited ${exit}`;
  return new SetupFailed(
    `The setup command \`${oneLine(command)}\` ${how}. Fix \`setup\` in cordon.yaml.${tail && `\n${tail}`}`,
  );
}
