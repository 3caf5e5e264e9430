import { newRunId } from "../../core/protocol/ids.js";
import { siteOf } from "../../orchestrator/run/site.js";
import { agentRoot } from "../../orchestrator/run/start/agent-root.js";
import { type Draft, draftRun, survey } from "../../orchestrator/run/start/draft.js";
import { checkTerms } from "./options.js";
import type { RunOptions } from "./types.js";

/** The run that these options would start, for trying its sandbox. It needs no Redis and no key. */
export async function draftTrial(options: Omit<RunOptions, "prompt" | "output">): Promise<Draft> {
  checkTerms(options);
  const job = { ...options, prompt: "A trial of the sandbox" };
  return draftRun(newRunId(), survey(siteOf(options), options), options, (footing) => agentRoot(job, footing));
}
