import { Checkouts } from "../../core/git/checkouts.js";
import { accessOf } from "../../core/policy/access.js";
import { masker } from "../../core/policy/mask.js";
import type { Blobs } from "../../core/protocol/checkpoint.js";
import type { Run } from "../../core/protocol/run.js";
import { RunFiles } from "../run-files.js";
import { egressPolicyOf, openWorkspace, valuesOf } from "../sandboxes.js";
import type { Site } from "../site.js";
import { type Ran, runGate } from "./gate.js";

/** Runs a command as a run's `verify` would run on its starting files, with no Redis and no model. */
export async function tryCommand(
  { run, blobs, ...site }: Site & { run: Run; blobs: Blobs },
  command: string,
): Promise<Ran> {
  const checkouts = new Checkouts(site.home, site.env);
  const store = {
    findBlob: async (_run: string, id: string) => blobs.get(id),
    fetchPack: (name: string) => Promise.reject(new Error(`The pack ${name} is missing from the cache.`)),
  };
  const files = new RunFiles(run, store, checkouts, site.home);
  const { grant, checkpoint } = run.root;
  const { hasNetwork, variables } = accessOf(grant);
  try {
    const order = { site, run, files, task: run.id, grant, gate: hasNetwork ? egressPolicyOf(grant) : undefined };
    const { exit, output } = await runGate(await openWorkspace(order, await files.checkpoint(checkpoint)), command);
    return { exit, output: masker(valuesOf(variables, site, run))(output) };
  } finally {
    await checkouts.close();
  }
}
