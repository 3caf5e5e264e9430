// Starts a run that this process hosts.

import type { Site } from "../../orchestrator/run/site.js";
import { agentRoot } from "../../orchestrator/run/start/agent-root.js";
import { draftRun, type Footing, type Root, survey } from "../../orchestrator/run/start/draft.js";
import { type Launched, launch } from "../../orchestrator/run/start/launch.js";
import { checkKey, hireCrew } from "./crew.js";
import { checkTerms, checkText, outputSchema, usualRedis } from "./options.js";
import type { RunOptions } from "./types.js";

export async function startHere(site: Site, options: RunOptions): Promise<Launched> {
  checkText("prompt", options.prompt);
  const job = { ...options, output: outputSchema(options.output) };
  return startWithRoot(site, options, (footing) => agentRoot(job, footing));
}

/** The way that every kind of run starts. Kinds differ only in their root. */
export async function startWithRoot(
  site: Site,
  options: Omit<RunOptions, "prompt" | "agent" | "output">,
  rootOn: (footing: Footing) => Root | Promise<Root>,
): Promise<Launched> {
  checkTerms(options);
  const redis = options.redis ?? usualRedis(site.env);
  const ground = survey(site, options);
  // The draft tells of a config that cannot be read.
  const image = ground.project.then(({ config }) => options.image ?? config.image);
  image.catch(() => {});
  return launch(site, {
    async draft(id) {
      const draft = await draftRun(id, ground, options, rootOn);
      if (redis === undefined) checkKey(site, draft.run);
      return draft;
    },
    where: redis === undefined ? { crew: () => hireCrew(site, { ...options, image }) } : { redis },
  });
}
