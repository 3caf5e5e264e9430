// Starts a batch that this process hosts, or only plans one.

import { explainGrant } from "../../core/policy/explain.js";
import { newRunId } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import type { Site } from "../../orchestrator/run/site.js";
import { type BatchRoot, batchRoot } from "../../orchestrator/run/start/batch-root.js";
import { draftRun, survey } from "../../orchestrator/run/start/draft.js";
import type { Launched } from "../../orchestrator/run/start/launch.js";
import { checkTerms, usualRedis } from "./options.js";
import type { BatchOptions, BatchPlan } from "./types.js";

function checkFile({ file }: BatchOptions): void {
  if (typeof file !== "string" || !file.trim()) throw new UsageError("Name the batch file, such as batch.yaml.");
}

export async function startBatchHere(site: Site, options: BatchOptions): Promise<Launched> {
  checkFile(options);
  const [{ startWithRoot }, { checkKeyOf }] = await Promise.all([import("./start.js"), import("./crew.js")]);
  return startWithRoot(site, options, async (footing) => {
    const root = await batchRoot({ ...options, cwd: site.cwd }, footing);
    if ((options.redis ?? usualRedis(site.env)) !== undefined) return root;
    for (const model of new Set(root.tasks.map(({ brief }) => brief.model))) checkKeyOf(site, model, footing.config);
    return root;
  });
}

/** It drafts the real run, so what it shows cannot differ from what the tasks would get. */
export async function planBatchHere(site: Site, options: BatchOptions): Promise<BatchPlan> {
  checkFile(options);
  checkTerms(options);
  let briefed: BatchRoot["tasks"] = [];
  const { run } = await draftRun(newRunId(), survey(site, options), options, async (footing) => {
    const root = await batchRoot({ ...options, cwd: site.cwd }, footing);
    briefed = root.tasks;
    return root;
  });
  const tasks = briefed.map(({ planned: { name, entry, needs }, brief }) => {
    const { agent, model, description, prompt, budget, verify = null, grant } = brief;
    return { name, entry, needs, agent, model, description, prompt, budget, verify, grant: explainGrant(grant) };
  });
  return { verify: run.root.verify ?? null, budget: run.root.budget, warnings: run.warnings, tasks };
}
