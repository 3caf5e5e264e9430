import { onTestFinished } from "vitest";
import { Checkouts } from "../../core/git/checkouts.js";
import { findRepo } from "../../core/git/repo.js";
import { snapshot } from "../../core/git/snapshot.js";
import { Checkpoint } from "../../core/protocol/checkpoint.js";
import { openDocker } from "../../sandbox/backends/docker/backend.js";
import type { Sandbox, SandboxPlan } from "../../sandbox/sandbox.js";
import { Workspace } from "../../sandbox/workspace.js";
import type { MakeBackend } from "../sandbox/fixture.js";
import type { Files } from "../support/stage.js";
import { world } from "../support/world.js";
import { engine, IMAGES } from "./engine.js";

export const dockerBackend: MakeBackend = ({ home, env }) =>
  openDocker({ home, env: { ...env, ...engine }, image: IMAGES.node });

/** A repository, a backend, and the plan of a task on it. */
export async function bench(files: Files = {}, makeBackend = dockerBackend) {
  const w = await world({ files });
  const { base } = await snapshot(await findRepo(w.repo, w.env), { home: w.state });
  const checkouts = new Checkouts(w.state, w.env);
  const checkout = await checkouts.open(base, []);
  const backend = await makeBackend({ home: w.state, env: w.env });
  onTestFinished(async () => {
    await backend.close();
    checkout.release();
    await checkouts.close();
  });
  const plan = { run: "run", task: "task", checkout, hide: [], prepared: {}, env: {}, resources: {} };
  const read = async (path: string) => checkout.content(path);
  const workspace = (more: Partial<SandboxPlan> = {}) =>
    Workspace.open(backend, { ...plan, ...more }, Checkpoint.base, read);
  const open = async (more?: Partial<SandboxPlan>) => (await workspace(more)).sandbox;
  return { w, backend, plan, read, workspace, open };
}

export const sh = async (sandbox: Sandbox, command: string): Promise<string> =>
  (await sandbox.run(command, { timeoutMs: 60_000 })).output.trim();

/** Enough files that tasks share them through an overlay. */
export const MANY: Files = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`many/${n}.txt`, `${n}\n`]));
